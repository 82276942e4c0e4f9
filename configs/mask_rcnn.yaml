# Mask R-CNN on ResNet-50 with a feature pyramid, with PaddleDetection's 1x COCO recipe (published AP: box 39.2,
# mask 35.6). That run used one image per GPU, and started from Paddle's own ImageNet weights.
task: detection

model:
  name: mask_rcnn
  backbone: resnet50
  pretrained: timm/resnet50.a1_in1k
  pretrained_needed: an ImageNet backbone

data:
  image_size: 800
  augment: {scales: [0.8, 0.84, 0.88, 0.92, 0.96, 1.0]}  # short sides of 640, 672, ..., 800

train:
  epochs: 12
  batch_size: 8
  drop_last: true

optimizer:
  name: momentum
  lr: 0.01
  momentum: 0.9
  weight_decay: 1e-4

schedule:
  name: piecewise
  milestones: [8, 11]
  gamma: 0.1
  warmup: 1000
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
    box_hidden: 128
    mask_channels: 16
    mask_convs: 3
    anchor_sizes: [20, 32, 48, 64, 96]
  data:
    image_size: 64
    max_size: 96
    augment: {scales: [0.85, 1.0], hue: 0.5}
  rpn: {anchors_per_image: 32, train_per_level: 100, test_per_level: 100, train_proposals: 64, test_proposals: 32}
  roi: {per_image: 24}
  detect: {max_detections: 10}
  train: {epochs: 10, batch_size: 4}
  optimizer: {name: adamw, lr: 0.003, epsilon: 1e-6, weight_decay: 0.01, clip_norm: 5.0}
  schedule: {name: cosine, warmup: 0.5, warmup_unit: epochs, milestones: []}
  eval: {every_epochs: 2}
