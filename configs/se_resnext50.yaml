# SE-ResNeXt-50 32x4d with the ImageNet recipe of PaddlePaddle/models 1.8 (published top-1 / top-5: 78.44 / 93.96).
task: classification

model:
  name: se_resnext
  depth: 50
  dropout: 0.5

data:
  image_size: 224

train:
  epochs: 200
  batch_size: 400
  drop_last: true

optimizer:
  name: momentum
  lr: 0.1
  momentum: 0.9
  weight_decay: 1.2e-4

schedule:
  name: cosine

# Applied when no data is given: a short run on 32 px digits.
demo:
  model: {dropout: 0.0, zero_init_residual: true}
  data:
    image_size: 32
    eval_crop: 1.0
    augment: {crop_area: [0.8, 1.0], flip: false}
  train: {epochs: 3, batch_size: 32}
  optimizer: {lr: 0.02}
  schedule: {warmup: 0.5}
