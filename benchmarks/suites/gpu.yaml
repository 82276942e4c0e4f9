# The seven models with their full recipes against PyTorch, on one GPU of 24 GB or more:
#   zoo benchmark --suite gpu --out results/gpu --torch-python torch-env/bin/python
# PyTorch's and Paddle 3's GPU wheels cannot share an environment; docs/guides/benchmarking.md shows how to make torch-env.
# Both frameworks use the same gradient accumulation. This suite has not yet run on a GPU.
defaults:
  versus: torch
  precision: [fp32, auto]
  seconds: 1
  overrides: {device: gpu}

cases:
  - {config: vgg16, overrides: {train.micro_batch_size: 64}}
  - {config: se_resnext50, overrides: {train.micro_batch_size: 50}}
  - {config: deeplabv3p, overrides: {train.micro_batch_size: 2}}
  - {config: mask_rcnn, overrides: {train.micro_batch_size: 2}}
  - {config: ctcn, overrides: {train.micro_batch_size: 2}}
  - {config: lstm_ptb}
  - {config: transformer_base, overrides: {train.micro_batch_size: 4096, data.max_length: 32}}  # WMT's usual length
