# The three GANs with their full recipes, and with the settings of PaddlePaddle/benchmark, against PyTorch:
#   zoo benchmark --suite gpu_gans --out results/gpu_gans --torch-python torch-env/bin/python
# This suite has not yet run on a GPU.
defaults:
  versus: torch
  precision: [fp32, auto]
  seconds: 1
  overrides: {device: gpu}

cases:
  - {config: cyclegan}
  - {config: stargan}
  - {config: stgan}
  - {config: cyclegan_bench}
  - {config: stargan_bench}
  - {config: stgan_bench}
