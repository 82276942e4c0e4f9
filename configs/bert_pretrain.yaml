# BERT base from random weights, with the pretraining recipe of its paper: masked LM and next sentence prediction.
# The paper uses 512 tokens for the last tenth of the steps.
# docs/reference/recipes.md lists the differences from the original code.
task: pretraining

model:
  name: bert
  layers: 12
  width: 768
  heads: 12
  ffn_width: 3072
  vocabulary_size: 30522

data:
  max_length: 128
  mask_rate: 0.15
  short_rate: 0.1

train:
  max_steps: 1000000
  batch_size: 256

optimizer:
  name: adamw
  lr: 1e-4
  epsilon: 1e-6
  weight_decay: 0.01
  decay_norm_and_bias: false
  clip_norm: 1.0

schedule:
  name: polynomial
  power: 1
  unit: shares
  warmup: 0.01  # 10,000 steps

eval:
  every_steps: 10000

log:
  every_steps: 100

# The demo, used when no data is given: a tiny encoder on made-up stories.
demo:
  model: {layers: 2, width: 64, heads: 4, ffn_width: 256, vocabulary_size: 200, dropout: 0.0, attention_dropout: 0.0}
  data: {max_length: 24}
  train: {max_steps: 600, batch_size: 32}
  optimizer: {lr: 3e-3}
  schedule: {warmup: 0.1}
  eval: {every_steps: 200}
  log: {every_steps: 50}
