# Mask R-CNN without its mask head, which is Faster R-CNN with a feature pyramid. The data needs boxes only.
# It has PaddleDetection's 1x recipe (published box AP on COCO: 38.4).
base: mask_rcnn.yaml

model:
  masks: false
