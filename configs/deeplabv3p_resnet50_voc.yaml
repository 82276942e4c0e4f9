# DeepLabv3+ on ResNet50-vd, with PaddleSeg's recipe for PASCAL VOC 2012 + SBD (published mIoU: 80.66).
# That score needs all 10,582 training images, and VOC alone has 1,464: see docs/reference/recipes.md.
base: deeplabv3p_resnet50

data: {image_size: 512}
train: {max_steps: 40000, batch_size: 16}  # four images on each of four GPUs
eval: {window: 512}

demo:
  data: {image_size: [72, 96]}
  train: {max_steps: null, batch_size: 4}
  eval: {window: null}
