# The models that the other suites lack, with their full recipes against PyTorch, as in gpu.yaml:
#   zoo benchmark --suite gpu_more --out results/gpu_more --torch-python torch-env/bin/python
defaults:
  versus: torch
  precision: [fp32, auto]
  seconds: 1
  overrides: {device: gpu}

cases:
  - {config: resnet50, overrides: {train.micro_batch_size: 64}}
  - {config: faster_rcnn, overrides: {train.micro_batch_size: 2}}
  - {config: [bmn, lstm_series]}
