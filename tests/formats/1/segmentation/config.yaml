task: segmentation
seed: 0
device: cpu
model:
  pretrained: null
  name: deeplabv3p
  num_classes: null
  backbone: xception65
  output_stride: 16
  multi_grid: [1, 1, 1]
  zero_init_residual: false
  xception_width: 0.016
  xception_middle_blocks: 0
  head: reference
  head_channels: 4
  align_corners: true
  dropout: 0.1
  norm: batch
  head_norm: null
  norm_momentum: 0.9
  sync_batch_norm: true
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
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
  value_range: null
  bands: null
  max_pixels: 200000000
  image_size: [72, 96]
  short_side: null
  augment:
    scale: [0.8, 1.25]
    scale_step: 0.0
    flip: true
    color_jitter: 0.1
    hue: 0.0
  ignore_index: 255
  value_map: null
  label_offset: 0
  color_table: null
  masks_drawn_on: auto
  layout: auto
  train_list: null
  val_list: null
  class_list: null
  image_root: null
  image_dir: null
  mask_dir: null
  mask_suffix: null
  val_fraction: 0.2
  split_seed: 0
train:
  epochs: 10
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
  lr: 0.01
  momentum: 0.9
  nesterov: false
  rho: 0.9
  betas: [0.9, 0.999]
  epsilon: 1.0e-08
  weight_decay: 0.01
  decay_norm_and_bias: false
  decay_depthwise: false
  clip_norm: null
  clip_value: null
schedule:
  name: polynomial
  unit: epochs
  warmup: 0.5
  warmup_unit: null
  warmup_from: 0.0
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
  window: null
  overlap: 0.3333333333333333
  scales: [1.0]
  flip: false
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
  class_weights: null
