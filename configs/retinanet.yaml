# RetinaNet on ResNet-50, with PaddleDetection's 1x COCO recipe (published box AP: 37.5). That run used two images per
# GPU, and started from Paddle's own ImageNet weights.
task: detection

model:
  name: retinanet
  backbone: resnet50
  pretrained: timm/resnet50.a1_in1k
  pretrained_needed: an ImageNet backbone

data:
  image_size: 800
  augment: {scales: [0.8, 0.84, 0.88, 0.92, 0.96, 1.0]}  # short sides of 640, 672, ..., 800

detect:
  max_candidates: 5000  # 5 FPN levels x detect.per_level, so none is dropped before NMS

train:
  epochs: 12
  batch_size: 16
  drop_last: true

optimizer:
  name: momentum
  lr: 0.01
  momentum: 0.9
  weight_decay: 1e-4
  groups:
    - {match: "*_head.convs.*.bias", lr_scale: 2.0}

schedule:
  name: piecewise
  milestones: [8, 11]
  gamma: 0.1
  warmup: 500
  warmup_unit: steps
  warmup_from: 0.001

# The demo, which runs when --data is not given: a narrow ResNet-10 from scratch, on 96x64 drawings.
demo:
  model:
    backbone: resnet10
    backbone_width: 0.25
    pretrained: null
    pretrained_needed: null
    norm: group
    frozen_stages: 0
    fpn_channels: 32
    head_convs: 2
    head_norm: group
    anchor_sizes: [16, 32, 64, 128, 256]
  data:
    image_size: 64
    max_size: 96
    augment: {scales: [0.85, 1.0], hue: 0.5}
  detect: {max_detections: 10, per_level: 50}
  train: {epochs: 10, batch_size: 4}
  optimizer: {name: adamw, lr: 0.003, epsilon: 1e-6, weight_decay: 0.01, clip_norm: 5.0, groups: []}
  schedule: {name: cosine, warmup: 0.5, warmup_unit: epochs, milestones: []}
  eval: {every_epochs: 2}
