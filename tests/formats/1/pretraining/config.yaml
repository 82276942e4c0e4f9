task: pretraining
seed: 0
device: cpu
model:
  pretrained: null
  pretrained_layout: auto
  pretrained_needed: null
  layers: 1
  width: 8
  heads: 2
  ffn_width: 8
  vocabulary_size: 100
  activation: gelu
  norm_epsilon: 1.0e-12
  dropout: 0.0
  attention_dropout: 0.0
  name: bert
  positions: 32
  segments: 2
  task_types: 0
  next_sentence: true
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
  vocabulary: null
  lowercase: null
  max_length: 24
  max_unknown: 0.2
  train_files: []
  val_files: []
  test_files: []
  documents: auto
  split_sentences: null
  mask_rate: 0.15
  whole_words: false
  short_rate: 0.1
  val_fraction: 0.05
  split_seed: 0
train:
  epochs: null
  max_steps: 600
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
  name: adamw
  lr: 0.003
  momentum: 0.9
  nesterov: false
  rho: 0.9
  betas: [0.9, 0.999]
  epsilon: 1.0e-06
  weight_decay: 0.01
  decay_norm_and_bias: false
  decay_depthwise: true
  clip_norm: 1.0
  clip_value: null
  groups: []
  layer_decay: null
schedule:
  name: polynomial
  unit: shares
  warmup: 0.1
  warmup_unit: null
  warmup_from: 0.0
  milestones: []
  hold: 1
  gamma: 0.1
  power: 1.0
  end_lr: 0.0
  model_width: 512
eval:
  every_epochs: 1
  every_steps: 200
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
