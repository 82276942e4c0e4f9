"""Image classification: VGG, SE-ResNeXt, ResNet, and a classifier on any backbone."""
