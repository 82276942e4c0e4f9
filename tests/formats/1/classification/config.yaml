task: classification
seed: 0
device: cpu
model:
  pretrained: null
  num_classes: null
  name: vgg
  depth: 11
  batch_norm: true
  conv_bias: true
  dropout: 0.5
  width: 0.02
  hidden: 8
  pool_size: 1
data:
  path: /srv/photos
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
  image_size: 32
  eval_crop: 0.875
  augment:
    crop_area: [0.08, 1.0]
    crop_aspect: [0.75, 1.3333333333333333]
    flip: true
    rotation: 0.0
    color_jitter: 0.0
    hue: 0.0
    mixup: 0.0
  layout: auto
  recursive: false
  train_list: null
  val_list: null
  class_list: null
  image_root: null
  labels: auto
  label_offset: 0
  val_fraction: 0.2
  split_seed: 0
train:
  epochs: 2
  max_steps: 1
  batch_size: 4
  micro_batch_size: auto
  memory_limit: null
  amp: fp16
  amp_emulate: true
  loss_scale: 64.0
  loss_scale_interval: 1000
  recompute: false
  drop_last: true
  max_bad_steps: 10
  explosion_factor: 1000.0
optimizer:
  name: momentum
  lr: 0.1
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
  name: piecewise
  unit: epochs
  warmup: 0.0
  warmup_unit: null
  warmup_from: 0.0
  milestones: [30.0, 60.0]
  hold: 1
  gamma: 0.1
  power: 0.9
  end_lr: 0.0
  model_width: 512
eval:
  every_epochs: 1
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
  label_smoothing: 0.0
