# DeepLabv3+ on ResNet50-vd for PASCAL VOC 2012: PaddleSeg's crop and length (published mIoU: 80.66), and the
# rest as for Cityscapes. To train with the extra SBD masks, set data.train_list and data.mask_dir.
base: deeplabv3p_resnet50

data: {image_size: 512}
train: {max_steps: 40000}
eval: {window: 512}

demo:
  data: {image_size: [72, 96]}
  train: {max_steps: null}
  eval: {window: null}
