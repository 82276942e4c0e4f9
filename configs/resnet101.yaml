# ResNet-101 with the classic 90-epoch ImageNet recipe.
base: resnet18

model: {depth: 101}
