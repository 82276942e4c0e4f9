# The models that the other suites lack, at full size against PyTorch, with batch and input shrunk for two cores:
#   zoo benchmark --suite cpu_more --out results/cpu_more
defaults:
  versus: torch
  variant: [eager, channels_last+compile]
  samples: 2
  overrides: {device: cpu, cpu.threads: 2}

cases:
  - {config: resnet50, batch_size: 16, overrides: {data.image_size: 128}}
  - config: faster_rcnn  # 16% of the recipe's pixels, and so of its anchors, proposals and regions
    batch_size: 1
    overrides:
      data.image_size: 320
      rpn: {anchors_per_image: 42, train_per_level: 324, train_proposals: 162}
      roi.per_image: 84
  - {config: bmn}  # the whole recipe
  - {config: lstm_series, samples: 8, seconds: 0.25}  # the whole recipe
