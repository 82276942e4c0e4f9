# VGG11 with the ImageNet recipe of PaddlePaddle/models 1.8 (published top-1 / top-5: 69.28 / 89.09).
base: vgg16

model: {depth: 11}
train: {batch_size: 512}
optimizer: {lr: 0.1, weight_decay: 2e-4}

demo:
  train: {batch_size: 32}
  optimizer: {lr: 0.02}
