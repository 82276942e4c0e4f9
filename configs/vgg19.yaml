# VGG19 with the ImageNet recipe of PaddlePaddle/models 1.8 (published top-1 / top-5: 72.56 / 90.93).
base: vgg16

model: {depth: 19}
train: {epochs: 150}
optimizer: {weight_decay: 4e-4}

demo:
  train: {epochs: 8}
