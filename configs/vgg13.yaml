# VGG13 with the ImageNet recipe of PaddlePaddle/models 1.8 (published top-1 / top-5: 70.02 / 89.42).
base: vgg16

model: {depth: 13}
