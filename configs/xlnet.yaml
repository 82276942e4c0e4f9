# XLNet base with PaddleNLP's recipe for GLUE (published accuracy on SST-2's dev set: 0.9427).
# docs/reference/recipes.md lists the differences from the original code.
task: text_classification

model:
  name: xlnet
  pretrained: xlnet/xlnet-base-cased
  pretrained_needed: XLNet's pretrained weights
  layers: 12
  width: 768
  heads: 12
  ffn_width: 3072
  vocabulary_size: 32000

data:
  max_length: 128

train:
  epochs: 3
  batch_size: 32

optimizer:
  name: adamw
  lr: 2e-5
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
