# ResNet-18 with the classic 90-epoch ImageNet recipe.
task: classification

model:
  name: resnet
  depth: 18

data:
  image_size: 224

train:
  epochs: 90
  batch_size: 256
  drop_last: true

optimizer:
  name: momentum
  lr: 0.1
  momentum: 0.9
  weight_decay: 1e-4

schedule:
  name: piecewise
  milestones: [30, 60]

# Applied when no data is given: a short run on 32 px digits.
demo:
  model: {zero_init_residual: true}
  data:
    image_size: 32
    eval_crop: 1.0
    augment: {crop_area: [0.8, 1.0], flip: false}
  train: {epochs: 3, batch_size: 32}
  optimizer: {lr: 0.02}
  schedule: {name: cosine, warmup: 0.5}
