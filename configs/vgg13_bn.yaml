# VGG13 with BatchNorm and torchvision's ImageNet recipe (published top-1 / top-5: 71.586 / 90.374).
base: vgg16_bn

model: {depth: 13}
