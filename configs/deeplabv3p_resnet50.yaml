# DeepLabv3+ on ResNet50-vd, with PaddleSeg's Cityscapes recipe (published mIoU: 80.36).
# That run had two images on each of four GPUs. docs/reference/recipes.md lists what differs from that source.
task: segmentation

model:
  name: deeplabv3p
  backbone: resnet50_vd
  pretrained_needed: an ImageNet backbone, distilled by SSLD (official-backbone)
  output_stride: 8
  multi_grid: [1, 2, 4]
  head: paddleseg
  align_corners: false

data:
  image_size: [512, 1024]
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
  augment: {scale: [0.5, 2.0], scale_step: 0.25, color_jitter: 0.4, hue: 0.07, color_chance: 0.5}

train:
  max_steps: 80000
  batch_size: 8
  drop_last: true

optimizer:
  name: momentum
  lr: 0.01
  momentum: 0.9
  weight_decay: 4e-5

schedule:
  name: polynomial
  power: 0.9

eval:
  every_steps: 4000
  window: [1024, 2048]  # a whole Cityscapes frame

# Applied when no data is given: ResNet18-vd and a narrow head, on 96x72 drawings.
demo:
  model:
    backbone: resnet18_vd
    pretrained_needed: null
    output_stride: 16
    multi_grid: [1, 1, 1]
    head_channels: 32
    zero_init_residual: true
  data:
    image_size: [72, 96]
    augment: {scale: [0.8, 1.25], scale_step: 0.0, color_jitter: 0.1, hue: 0.0, color_chance: 1.0}
  train: {epochs: 4, max_steps: null, batch_size: 4}
  optimizer: {name: adamw, lr: 0.005, weight_decay: 0.01}
  schedule: {warmup: 0.5}
  eval: {every_steps: null, every_epochs: 2, window: null}
