task: translation
seed: 0
device: cpu
model:
  pretrained: null
  name: transformer
  encoder_layers: 1
  decoder_layers: 1
  width: 8
  ffn_width: 8
  heads: 2
  norm: pre
  share_embeddings: true
  attention_bias: true
  ffn_bias: true
  dropout: 0.0
  attention_dropout: 0.0
  ffn_dropout: 0.0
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
  source: null
  target: null
  train_file: null
  val_file: null
  test_file: null
  val_fraction: 0.05
  header: null
  columns: null
  quoted: null
  tokenizer: auto
  vocabulary: null
  vocabulary_size: 120
  vocabulary_pairs: 500000
  max_length: 48
  cut_long: false
  max_unknown: 0.25
train:
  epochs: null
  max_steps: 1
  batch_size: 384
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
  name: sgd
  lr: 0.3
  momentum: 0.9
  nesterov: false
  rho: 0.9
  betas: [0.9, 0.98]
  epsilon: 1.0e-09
  weight_decay: 0.0
  decay_norm_and_bias: true
  decay_depthwise: true
  clip_norm: null
  clip_value: null
schedule:
  name: noam
  unit: steps
  warmup: 60.0
  warmup_unit: null
  warmup_from: 0.0
  milestones: []
  hold: 1
  gamma: 0.1
  power: 0.9
  end_lr: 0.0
  model_width: 8
eval:
  every_epochs: 1
  every_steps: 80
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
  label_smoothing: 0.1
decode:
  beam_size: 1
  length_penalty: 0.6
  extra_length: 8
metric:
  tokenize: auto
  lowercase: false
