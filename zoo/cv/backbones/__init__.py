"""Image networks as plain Paddle layers. Each takes normalised [N, 3, H, W] images of any size."""

from zoo.cv.backbones.mobilenet import MobileNetV1
from zoo.cv.backbones.resnet import ResNet, resnet, resnext, se_resnext
from zoo.cv.backbones.vgg import VGG
from zoo.cv.backbones.xception import Xception

__all__ = ["VGG", "MobileNetV1", "ResNet", "Xception", "resnet", "resnext", "se_resnext"]
