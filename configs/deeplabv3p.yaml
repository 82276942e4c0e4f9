# DeepLabv3+ on Xception-65, with the Cityscapes recipe of PaddlePaddle/models 1.5 (published mIoU: 78.81).
# docs/reference/recipes.md lists what differs from that source.
task: segmentation

model:
  name: deeplabv3p
  backbone: xception65
  output_stride: 16
  pretrained_needed: a whole pretrained group-norm network (deeplabv3plus_gn_init)
  norm: group  # as in the published run; the release's BatchNorm is norm: batch with norm_momentum: 0.9997

data:
  image_size: 769
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
  augment: {scale: [0.5, 1.0, 4.0]}

train:
  max_steps: 500000
  batch_size: 4
  drop_last: true

optimizer:
  name: momentum
  lr: 0.001
  momentum: 0.9
  weight_decay: 4e-5
  decay_norm_and_bias: false
  decay_depthwise: false

schedule:
  name: polynomial
  power: 0.9

eval:
  every_steps: 10000
  window: [1025, 2049]
  scales: [1.0005]  # a 1024x2048 frame goes in as 1025x2049, which is 16n + 1 like the crops

# Applied when no data is given: a narrow, shallow Xception on 96x72 drawings.
demo:
  model: {norm: batch, xception_width: 0.125, xception_middle_blocks: 2, head_channels: 32, pretrained_needed: null}
  data:
    image_size: [72, 96]
    augment: {scale: [0.8, 1.25], color_jitter: 0.1}
  train: {epochs: 10, max_steps: null, batch_size: 8}
  optimizer: {name: adamw, lr: 0.01, weight_decay: 0.01}
  schedule: {warmup: 0.5}
  eval: {every_steps: null, every_epochs: 2, window: null, scales: [1.0]}
