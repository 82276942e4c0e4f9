# DeepLabv3+ on ResNet101-vd, with PaddleSeg's Cityscapes recipe (published mIoU: 81.10).
base: deeplabv3p_resnet50

model: {backbone: resnet101_vd}

demo:
  model: {backbone: resnet18_vd}
