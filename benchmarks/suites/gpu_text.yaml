# The encoders, the seq2seq and PyramidDNN with their full recipes against PyTorch, as in gpu.yaml:
#   zoo benchmark --suite gpu_text --out results/gpu_text --torch-python torch-env/bin/python
# This suite has not yet run on a GPU.
defaults:
  versus: torch
  precision: [fp32, auto]
  seconds: 1
  overrides: {device: gpu}

cases:
  - {config: [bert, ernie, xlnet, seq2seq, pyramid_dnn]}
  - {config: bert_pretrain, overrides: {train.micro_batch_size: 32}}
