task: image_translation
seed: 0
device: auto
model:
  pretrained: null
  pretrained_layout: auto
  pretrained_needed: null
  name: cyclegan
  width: 2
  discriminator_width: 1
  num_blocks: 1
  discriminator_layers: 1
  norm: instance
  output_padding: true
  pool_size: 1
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
  mean: [0.5, 0.5, 0.5]
  std: [0.5, 0.5, 0.5]
  value_range: null
  bands: null
  max_pixels: 200000000
  val_fraction: 0.05
  split_seed: 0
  split_files: null
  image_size: 16
  eval_size: null
  centre_crop: 1.0
  interpolation: bicubic
  augment:
    flip: true
    color_jitter: 0.0
    hue: 0.0
    color_chance: 1.0
    zoom: 1.0
  attributes: null
  recipe_attributes: []
  exclusive: []
  image_root: null
  recursive: false
train:
  epochs: 12
  max_steps: null
  stop_step: 1
  batch_size: 2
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
  explosion_factor: 100000.0
optimizer:
  name: adam
  lr: 0.001
  momentum: 0.9
  nesterov: false
  rho: 0.9
  betas: [0.5, 0.999]
  epsilon: 1.0e-08
  weight_decay: 0.0
  decay_norm_and_bias: true
  decay_depthwise: true
  clip_norm: null
  clip_value: null
  groups: []
  layer_decay: null
schedule:
  name: polynomial
  unit: shares
  warmup: 0.0
  warmup_unit: null
  warmup_from: 0.0
  milestones: []
  hold: 1
  gamma: 0.1
  power: 1.0
  decay_start: 0.5
  end_lr: 0.0
  model_width: 512
eval:
  every_epochs: 4
  every_steps: null
  batch_size: 32
  amp: 'off'
  score: null
  loss: true
  patience: null
  min_delta: 0.0
  classifier: null
  attributes: null
checkpoint:
  every_steps: null
  every_minutes: 30.0
  keep: 2
log:
  every_steps: 1
  visualdl: false
cpu:
  tune: true
  kernels: true
  threads: 1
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
translate:
  direction: null
  add: []
  remove: []
  source: null
loss:
  cycle: 10.0
  identity: 1.0
