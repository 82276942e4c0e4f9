task: localisation
seed: 0
device: cpu
model:
  pretrained: null
  name: ctcn
  num_classes: null
  concepts: 2
  width: 0.016
  depth: [1, 1, 1, 1]
  dropout: 0.1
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
  length: 64
  window: null
  window_overlap: 0.5
  eval_resize: nearest
  augment:
    move: true
    crop: true
    min_crop: 0.3
  features: []
  file_pattern: ['*']
  id_pattern: '*'
  feature_key: null
  feature_width: null
  feature_layout: auto
  crop_axis: null
  max_file_bytes: 4294967296
  annotations: []
  video_info: null
  class_list: null
  label_offset: 0
  ignore_labels: [Ambiguous]
  exclude: []
  max_segments: 10000
  train_subset: null
  val_subset: null
  val_fraction: null
  split_seed: 0
  time_unit: auto
  fps: null
  stride: null
  clip_frames: null
  use_feature_frame: true
  rescale_steps: false
train:
  epochs: 25
  max_steps: 1
  batch_size: 8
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
  weight_decay: 0.0001
  decay_norm_and_bias: true
  decay_depthwise: true
  clip_norm: null
  clip_value: null
schedule:
  name: cosine
  unit: epochs
  warmup: 1.0
  warmup_unit: null
  warmup_from: 0.0
  milestones: []
  hold: 1
  gamma: 0.1
  power: 0.9
  end_lr: 0.0
  model_width: 512
eval:
  every_epochs: 5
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
loss:
  location_weight: 2.0
  negatives_per_positive: 3
detect:
  min_score: 0.001
  max_candidates: 100
  nms_tiou: 0.8
  soft_nms_sigma: 0.9
  soft_nms_min_score: 0.004
metric:
  protocol: activitynet
  tious: [0.3, 0.5, 0.7]
