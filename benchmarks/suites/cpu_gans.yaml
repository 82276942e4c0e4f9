# The three GANs at full size against PyTorch, with batch or input shrunk for two cores:
#   zoo benchmark --suite cpu_gans --out results/cpu_gans
defaults:
  versus: torch
  variant: [eager, channels_last+compile]
  samples: 2
  warmup: 1
  overrides: {device: cpu, cpu.threads: 2}

cases:
  - {config: cyclegan, overrides: {data.image_size: 128}}
  - {config: stargan, batch_size: 4}
  - {config: stgan, batch_size: 4}
