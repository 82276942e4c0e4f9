# Cascade R-CNN with a mask head, with PaddleDetection's 1x COCO recipe (published AP: box 41.8, mask 36.3).
base: cascade_rcnn.yaml

model:
  masks: true
