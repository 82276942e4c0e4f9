"""Image networks as plain Paddle layers. Each takes normalised [N, 3, H, W] images of any size."""

from zoo.cv.backbones.resnet import ResNet, resnet, se_resnext
from zoo.cv.backbones.vgg import VGG
from zoo.cv.backbones.xception import Xception

__all__ = ["VGG", "ResNet", "Xception", "resnet", "se_resnext"]
