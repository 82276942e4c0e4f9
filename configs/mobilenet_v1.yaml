# MobileNetV1 with PaddleClas's ImageNet recipe (published top-1 / top-5: 70.99 / 89.68).
task: classification

model:
  name: backbone
  backbone: mobilenet_v1

data:
  image_size: 224

train:
  epochs: 120
  batch_size: 256
  drop_last: true

optimizer:
  name: momentum
  lr: 0.1
  momentum: 0.9
  weight_decay: 3e-5

schedule:
  name: piecewise
  milestones: [30, 60, 90]

# Applied when no data is given: a quarter of the width, on digits. At 96 px the last feature maps have nine
# pixels, which steadies BatchNorm in a small batch.
demo:
  model: {backbone_width: 0.25}
  data:
    image_size: 96
    eval_crop: 1.0
    augment: {crop_area: [0.8, 1.0], flip: false}
  train: {epochs: 4, batch_size: 32}
  optimizer: {lr: 0.05}
  schedule: {name: cosine, warmup: 0.5, milestones: []}
