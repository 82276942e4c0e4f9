# Cascade R-CNN for a few hundred photos and a CPU: fine-tune an ImageNet ResNet-18 (a 47 MB download) at 288 pixels.
base: ../cascade_rcnn.yaml

model:
  backbone: resnet18
  pretrained: timm/resnet18.a1_in1k
  fpn_channels: 64
  box_hidden: 256
  mask_channels: 64
  anchor_sizes: [16, 32, 64, 128, 256]

data:
  image_size: 288
  augment: {scales: [1.0]}

rpn: {train_per_level: 1000, train_proposals: 500, test_proposals: 500}
roi: {per_image: 128}
train: {epochs: 6, batch_size: 2}
optimizer: {name: adamw, lr: 3e-4, weight_decay: 0.05, decay_norm_and_bias: false, clip_norm: 5.0}
schedule: {name: cosine, warmup: 0.25, warmup_unit: epochs, milestones: []}
eval: {every_epochs: 2}

# These values make the demo the same as the full recipe's.
demo:
  model:
    backbone: resnet10
    pretrained: null
    fpn_channels: 32
    box_hidden: 128
    mask_channels: 16
    anchor_sizes: [20, 32, 48, 64, 96]
  data:
    image_size: 64
    augment: {scales: [0.85, 1.0]}
  rpn: {train_per_level: 100, train_proposals: 64, test_proposals: 32}
  roi: {per_image: 24}
  train: {epochs: 10, batch_size: 4}
  optimizer: {lr: 0.003, weight_decay: 0.01, decay_norm_and_bias: true}
  schedule: {warmup: 0.5}
