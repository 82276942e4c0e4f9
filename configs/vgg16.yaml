# VGG16 with the ImageNet recipe of PaddlePaddle/models 1.8 (published top-1 / top-5: 72.00 / 90.69).
# The convolutions have a bias, so that torchvision's weights load; that release had none (model.conv_bias).
task: classification

model:
  name: vgg
  depth: 16
  batch_norm: false

data:
  image_size: 224

train:
  epochs: 90
  batch_size: 256
  drop_last: true

optimizer:
  name: momentum
  lr: 0.01
  momentum: 0.9
  weight_decay: 3e-4

schedule:
  name: cosine

# Applied when no data is given: a narrow VGG16 with BatchNorm, on 32 px digits.
demo:
  model: {batch_norm: true, width: 0.25, hidden: 256, pool_size: 1}
  data:
    image_size: 32
    eval_crop: 1.0
    augment: {crop_area: [0.8, 1.0], flip: false}
  train: {epochs: 8, batch_size: 32}
  optimizer: {lr: 0.02}
  schedule: {name: cosine, warmup: 1}
