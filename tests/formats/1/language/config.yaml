task: language
seed: 0
device: cpu
model:
  pretrained: null
  name: lstm
  hidden: 8
  num_layers: 2
  dropout: 0.0
  init_scale: 0.1
data:
  path: /srv/text
  workers: 0
  prefetch: 2
  timeout_s: 600.0
  strict: false
  max_skipped: 0.05
  encoding: null
  max_line_bytes: 1048576
  cache: true
  unit: words
  window: 20
  train_file: null
  val_file: null
  test_file: null
  val_fraction: 0.1
  vocabulary: null
  max_vocabulary: 10000
  min_count: auto
  max_unknown: 0.5
train:
  epochs: 1
  max_steps: 1
  batch_size: 2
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
  clip_norm: 5.0
  clip_value: null
schedule:
  name: exponential
  unit: epochs
  warmup: 0.0
  warmup_unit: null
  warmup_from: 0.0
  milestones: []
  hold: 4
  gamma: 0.5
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
generate:
  length: 50
  temperature: 1.0
  top_k: null
  allow_unknown: false
