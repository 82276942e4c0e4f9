"""Image classification: VGG, SE-ResNeXt and ResNet."""
