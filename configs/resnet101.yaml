# ResNet-101 with the classic 90-epoch ImageNet recipe.
base: resnet50

model: {depth: 101}
