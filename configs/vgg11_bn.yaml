# VGG11 with BatchNorm and torchvision's ImageNet recipe (published top-1 / top-5: 70.370 / 89.810).
base: vgg16_bn

model: {depth: 11}
