# DeepLabv3+ for a few hundred photos and a CPU: fine-tune an ImageNet ResNet-18 (a 47 MB download) at 240x180.
task: segmentation

model:
  name: deeplabv3p
  backbone: resnet18
  pretrained: timm/resnet18.a1_in1k
  output_stride: 16
  align_corners: false

data:
  short_side: 180
  image_size: [180, 240]
  augment: {scale: [0.85, 1.25], color_jitter: 0.2}

loss: {class_weights: auto}
train: {epochs: 10, batch_size: 4, drop_last: true}
optimizer: {name: adamw, lr: 1e-3, weight_decay: 0.05, decay_norm_and_bias: false}
schedule: {name: polynomial, warmup: 0.5}
eval: {every_epochs: 5}

demo:
  model: {head_channels: 64}
  data: {image_size: [72, 96]}
  train: {epochs: 3}
