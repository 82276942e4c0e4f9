task: detection
seed: 0
device: cpu
model:
  pretrained: null
  name: mask_rcnn
  num_classes: null
  masks: true
  backbone: resnet10
  backbone_width: 0.0625
  norm: group
  frozen_stages: 0
  fpn_channels: 4
  box_hidden: 4
  mask_channels: 4
  mask_convs: 1
  anchor_sizes: [20.0, 32.0, 48.0, 64.0, 96.0]
  anchor_ratios: [0.5, 1.0, 2.0]
data:
  path: null
  workers: 0
  prefetch: 2
  timeout_s: 600.0
  strict: false
  max_skipped: 0.05
  encoding: null
  max_line_bytes: 1048576
  cache: true
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
  value_range: null
  bands: null
  max_pixels: 200000000
  image_size: 64
  max_size: 96
  augment:
    scales: [0.85, 1.0]
    flip: true
    color_jitter: 0.0
    hue: 0.5
  train_annotations: null
  val_annotations: null
  image_dir: null
  box_format: auto
  drawn_on: auto
  max_objects: 10000
  max_file_bytes: 4294967296
  val_fraction: 0.2
  split_seed: 0
train:
  epochs: 10
  max_steps: 1
  batch_size: 4
  micro_batch_size: auto
  memory_limit: null
  amp: 'off'
  amp_emulate: false
  loss_scale: 65536.0
  loss_scale_interval: 1000
  recompute: false
  drop_last: true
  max_bad_steps: 10
  explosion_factor: 1000.0
optimizer:
  name: sgd
  lr: 0.003
  momentum: 0.9
  nesterov: false
  rho: 0.9
  betas: [0.9, 0.999]
  epsilon: 1.0e-08
  weight_decay: 0.01
  decay_norm_and_bias: true
  decay_depthwise: true
  clip_norm: 5.0
  clip_value: null
schedule:
  name: cosine
  unit: epochs
  warmup: 0.5
  warmup_unit: epochs
  warmup_from: 0.001
  milestones: []
  hold: 1
  gamma: 0.1
  power: 0.9
  end_lr: 0.0
  model_width: 512
eval:
  every_epochs: 2
  every_steps: null
  batch_size: null
  patience: null
  min_delta: 0.0
checkpoint:
  every_steps: null
  keep: 1
log:
  every_steps: 1
  visualdl: false
cpu:
  tune: true
  threads: auto
distributed:
  timeout_s: 900.0
  max_restarts: 0
rpn:
  anchors_per_image: 32
  positive_share: 0.5
  positive_iou: 0.7
  negative_iou: 0.3
  train_per_level: 100
  test_per_level: 100
  nms_iou: 0.7
  train_proposals: 64
  test_proposals: 32
roi:
  per_image: 24
  positive_share: 0.25
  positive_iou: 0.5
loss:
  smooth_l1_beta: 0.0
detect:
  min_score: 0.05
  nms_iou: 0.5
  max_detections: 10
  max_candidates: 4096
  draw_score: 0.5
