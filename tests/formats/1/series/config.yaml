task: series
seed: 0
device: cpu
model:
  pretrained: null
  name: lstm
  hidden: 4
  num_layers: 1
  dropout: 0.0
data:
  path: null
  workers: 0
  prefetch: 2
  timeout_s: 600.0
  strict: false
  max_skipped: 0.5
  encoding: null
  max_line_bytes: 1048576
  cache: true
  target: null
  features: null
  window: 24
  horizon: 12
  val_fraction: 0.15
  test_fraction: 0.15
  time: null
  series_id: null
  consecutive: false
  fill: never
  levels: true
  date_order: null
  time_format: null
  timezone: null
  decimal: null
  units: []
  missing_values: []
  separator: null
  header_line: null
  max_file_bytes: 4294967296
train:
  epochs: 20
  max_steps: 1
  batch_size: 64
  micro_batch_size: auto
  memory_limit: null
  amp: 'off'
  amp_emulate: false
  loss_scale: 65536.0
  loss_scale_interval: 1000
  recompute: false
  drop_last: false
  max_bad_steps: 10
  explosion_factor: 1000.0
optimizer:
  name: adam
  lr: 0.01
  momentum: 0.9
  nesterov: false
  rho: 0.9
  betas: [0.9, 0.999]
  epsilon: 1.0e-08
  weight_decay: 0.0
  decay_norm_and_bias: true
  decay_depthwise: true
  clip_norm: 1.0
  clip_value: null
schedule:
  name: cosine
  unit: epochs
  warmup: 0.0
  warmup_unit: null
  warmup_from: 0.0
  milestones: []
  hold: 1
  gamma: 0.1
  power: 0.9
  end_lr: 0.0
  model_width: 512
eval:
  every_epochs: 1
  every_steps: null
  batch_size: 64
  patience: 4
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
