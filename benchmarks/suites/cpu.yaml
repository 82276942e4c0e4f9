# The seven models at full size against PyTorch, with batch and input shrunk for two cores:
#   zoo benchmark --suite cpu --out results/cpu
defaults:
  versus: torch
  samples: 3
  overrides: {device: cpu, cpu.threads: 2}

cases:
  - {config: vgg16, batch_size: 8, overrides: {data.image_size: 128}}
  - {config: se_resnext50, batch_size: 16, overrides: {data.image_size: 128}}
  - {config: deeplabv3p, batch_size: 2, overrides: {data.image_size: 257}}
  - {config: mask_rcnn, batch_size: 1, samples: 2, overrides: {data.image_size: 320}}  # with all 512 regions, 128 of them masks
  - {config: ctcn, batch_size: 1, samples: 2, overrides: {data.length: 128}}  # so its pyramid has six of the eight levels
  - {config: lstm_ptb, seconds: 1}  # the whole recipe
  - {config: transformer_base, batch_size: 512, overrides: {data.max_length: 32}}  # 16 sentences
