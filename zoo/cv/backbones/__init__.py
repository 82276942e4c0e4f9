"""Image networks as plain Paddle layers. Each takes normalised [N, 3, H, W] images of any size."""

from zoo.cv.backbones.resnet import ResNet, resnet, se_resnext
from zoo.cv.backbones.vgg import VGG

__all__ = ["VGG", "ResNet", "resnet", "se_resnext"]
