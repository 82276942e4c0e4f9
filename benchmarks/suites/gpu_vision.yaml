# MobileNet and three more detectors with their full recipes against PyTorch, as in gpu.yaml:
#   zoo benchmark --suite gpu_vision --out results/gpu_vision --torch-python torch-env/bin/python
# This suite has not yet run on a GPU.
defaults:
  versus: torch
  precision: [fp32, auto]
  seconds: 1
  overrides: {device: gpu}

cases:
  - {config: mobilenet_v1, overrides: {train.micro_batch_size: 64}}
  - {config: retinanet, overrides: {train.micro_batch_size: 2}}
  - {config: cascade_rcnn, overrides: {train.micro_batch_size: 2}}
  - {config: mask_rcnn_x101, overrides: {train.micro_batch_size: 1}}
