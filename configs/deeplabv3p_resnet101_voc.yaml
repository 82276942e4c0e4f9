# DeepLabv3+ on ResNet101-vd for PASCAL VOC 2012 + SBD (PaddleSeg's published mIoU: 80.60).
base: deeplabv3p_resnet50_voc

model: {backbone: resnet101_vd}

demo:
  model: {backbone: resnet18_vd}
