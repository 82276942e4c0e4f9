# C-TCN with the ActivityNet 1.3 recipe of PaddlePaddle/models 1.8 (published validation mAP: 31%).
# It convolves each feature dimension ("concept") separately, which suits class scores (402 in that recipe).
# For wide features such as I3D's, use ctcn_i3d.
task: localisation

model:
  name: ctcn
  width: 1.0
  depth: [3, 4, 6, 3]

data:
  length: 512

train:
  epochs: 35
  batch_size: 16
  drop_last: true

optimizer:
  name: momentum
  lr: 5e-4
  momentum: 0.9
  weight_decay: 1e-4

schedule:
  name: piecewise
  unit: steps
  milestones: [9000]

# Applied when no data is given: a narrow, shallow C-TCN on synthetic features.
demo:
  model: {width: 0.0625, depth: [1, 1, 1, 1], dropout: 0.1}
  data: {length: 64}
  train: {epochs: 25, batch_size: 8}
  optimizer: {name: adamw, lr: 3e-3}
  schedule: {name: cosine, unit: epochs, warmup: 1, milestones: []}
  eval: {every_epochs: 5}
  detect: {max_candidates: 100}
  metric: {tious: [0.3, 0.5, 0.7]}
