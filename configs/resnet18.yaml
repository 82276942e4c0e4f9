# ResNet-18 with the classic 90-epoch ImageNet recipe.
base: resnet50

model: {depth: 18}
