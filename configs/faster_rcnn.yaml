# Mask R-CNN without its mask head, which is Faster R-CNN with a feature pyramid. The data needs boxes only.
base: mask_rcnn.yaml

model:
  masks: false
