# MobileNet and three more detectors at full size against PyTorch, with batch and input shrunk for two cores:
#   zoo benchmark --suite cpu_vision --out results/cpu_vision
defaults:
  versus: torch
  variant: [eager, channels_last+compile]
  samples: 2
  overrides: {device: cpu, cpu.threads: 2}

cases:
  - {config: mobilenet_v1, batch_size: 16, samples: 4}
  - {config: retinanet, batch_size: 1, overrides: {data.image_size: 320}}
  - config: cascade_rcnn  # 16% of the recipe's pixels, and so of its anchors, proposals and regions
    batch_size: 1
    overrides:
      data.image_size: 320
      rpn: {anchors_per_image: 42, train_per_level: 324, train_proposals: 324}
      roi.per_image: 84
  - config: mask_rcnn_x101  # 8% of them
    batch_size: 1
    overrides:
      data.image_size: 224
      rpn: {anchors_per_image: 20, train_per_level: 160, train_proposals: 80}
      roi.per_image: 40
