# C-TCN for THUMOS14, on two-stream I3D features (published test mAP at tIoU 0.5: 52.1).
# The network, anchors, augmentation, loss and optimiser follow the original code. It has no THUMOS14 recipe, so the
# projection, the windows and the schedule are this project's: see docs/reference/recipes.md.
# For ActionFormer's features, add data.stride=4 and data.clip_frames=16. Features from `zoo extract` need neither.
base: ctcn.yaml

model:
  concepts: 256

data:
  window: 512  # 68 s at a row every 4 frames, so the shortest anchor is 0.4 s

train:
  epochs: 200

optimizer:
  lr: 1e-3

schedule:
  unit: shares
  warmup: 0.01
  milestones: [0.6, 0.9]

eval:
  every_epochs: 20

detect:
  max_detections: 1000

metric:
  tious: [0.3, 0.4, 0.5, 0.6, 0.7]

demo:
  model: {concepts: 8}
  data: {window: 96}
  train: {epochs: 15}
  schedule: {name: piecewise, unit: shares, warmup: 0.05, milestones: [0.6, 0.9]}
