# VGG19 with BatchNorm and torchvision's ImageNet recipe (published top-1 / top-5: 74.218 / 91.842).
base: vgg16_bn

model: {depth: 19}
