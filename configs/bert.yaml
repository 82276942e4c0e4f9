# BERT base with the fine-tuning recipe of its paper (published accuracy on SST-2's dev set: 0.93).
# With other pretrained weights, the sizes and the vocabulary are taken from those weights.
# docs/reference/recipes.md lists the differences from the original code.
task: text_classification

model:
  name: bert
  pretrained: google-bert/bert-base-uncased  # a 440 MB download
  pretrained_needed: BERT's pretrained weights
  layers: 12
  width: 768
  heads: 12
  ffn_width: 3072

data:
  max_length: 128

train:
  epochs: 3
  batch_size: 32

optimizer:
  name: adamw
  lr: 2e-5
  epsilon: 1e-6
  weight_decay: 0.01
  decay_norm_and_bias: false
  clip_norm: 1.0

schedule:
  name: polynomial
  power: 1
  unit: shares
  warmup: 0.1

log:
  every_steps: 50

# The demo, used when no data is given: a tiny encoder without pretrained weights, on made-up reviews.
demo:
  model: {pretrained: null, pretrained_needed: null, layers: 2, width: 64, heads: 4, ffn_width: 256, vocabulary_size: 200}
  data: {max_length: 16}
  train: {epochs: 12, batch_size: 32}
  optimizer: {lr: 2e-3}
  log: {every_steps: 20}
