task: matching
seed: 0
device: cpu
model:
  pretrained: null
  pretrained_layout: auto
  pretrained_needed: null
  name: pyramid_dnn
  width: 8
  term_rows: 50
  ngram_rows: 60
  hashes: 2
  longest_ngram: 4
  phrases: true
  symmetric: false
  table_range: null
  sparse: true
data:
  path: null
  validate_on: val
  hook: null
  workers: 0
  prefetch: 2
  timeout_s: 600.0
  strict: false
  max_skipped: 0.05
  encoding: null
  max_line_bytes: 1048576
  cache: true
  rules: 3
  train_file: null
  val_file: null
  test_file: null
  text_columns: []
  label_column: null
  header: null
  quoted: null
  drop_leaked: false
  val_fraction: 0.1
  split_seed: 0
  use_labels: true
  match_labels: []
  max_length: 4
  negatives: 2
  hard_negatives: 0.5
  max_candidates: 20000
train:
  epochs: 10
  max_steps: null
  stop_step: 1
  batch_size: 4
  micro_batch_size: auto
  memory_limit: null
  amp: 'off'
  amp_level: O1
  amp_emulate: false
  loss_scale: 65536.0
  loss_scale_interval: 1000
  recompute: false
  to_static: false
  drop_last: false
  freeze: []
  freeze_statistics: []
  ema: null
  max_bad_steps: 10
  explosion_factor: 1000.0
optimizer:
  name: sgd
  lr: 0.02
  momentum: 0.9
  nesterov: false
  rho: 0.9
  betas: [0.9, 0.999]
  epsilon: 1.0e-08
  weight_decay: 0.0
  decay_norm_and_bias: true
  decay_depthwise: true
  clip_norm: null
  clip_value: null
  groups: [{match: '*_table.weight', lr_scale: 3.2, weight_decay: null}]
  layer_decay: null
schedule:
  name: constant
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
  amp: 'off'
  score: null
  loss: true
  patience: null
  min_delta: 0.0
checkpoint:
  every_steps: null
  every_minutes: 30.0
  keep: 2
log:
  every_steps: 50
  visualdl: false
cpu:
  tune: true
  kernels: true
  threads: auto
gpu:
  tune: true
  autotune: auto
  channels_last: false
  deterministic: false
distributed:
  timeout_s: 900.0
  max_restarts: 0
  bucket_size: 8388608
  exchange_dtype: fp32
  compression: "none"
  dgc_sparsity: 0.999
  dgc_warmup_steps: 1000
loss:
  margin: 0.3
