# LSTMs with attention, with the IWSLT15 English-Vietnamese recipe of PaddlePaddle/models 1.8
# (published median BLEU on tst2013: 25.2). docs/reference/recipes.md lists the differences from that code.
task: translation

model:
  name: seq2seq
  hidden: 512
  num_layers: 2
  dropout: 0.2
  init_scale: 0.1

data:
  source_vocabulary_size: 17191
  vocabulary_size: 7709
  max_length: 51  # 50 words and the end token
  cut_long: true

loss:
  label_smoothing: 0
  per: sentence

train:
  epochs: 12
  batch_size: 3200  # tokens: 128 sentences of 25

optimizer:
  name: adam
  lr: 1e-3
  clip_norm: 5

schedule:
  name: constant

decode:
  beam_size: 10
  length_penalty: 0

log:
  every_steps: 100

# The demo, used when no data is given: one narrow layer on made-up sentences.
demo:
  model: {hidden: 64, num_layers: 1, dropout: 0}
  data: {source_vocabulary_size: 200, vocabulary_size: 200, max_length: 24}
  train: {epochs: null, max_steps: 1200, batch_size: 384}
  optimizer: {lr: 1e-2}
  decode: {beam_size: 4, length_penalty: 0.6, extra_length: 8}
  eval: {every_steps: 200}
  log: {every_steps: 50}
