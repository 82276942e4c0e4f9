# Mask R-CNN on ResNeXt101-vd 64x4d, with PaddleDetection's 1x COCO recipe (published AP: box 44.0, mask 39.5).
base: mask_rcnn.yaml

model:
  backbone: resnext101_vd_64x4d
  pretrained: https://paddledet.bj.bcebos.com/models/pretrained/ResNeXt101_vd_64x4d_pretrained.pdparams

schedule:
  warmup_from: 0.1

# The demo of mask_rcnn, on a narrow ResNeXt-vd with one block per stage.
demo:
  model:
    backbone: resnext14_vd_32x4d
    backbone_width: 0.125
    pretrained: null
