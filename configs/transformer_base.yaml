# The base Transformer with the WMT16 English-German recipe of PaddlePaddle/models 1.8
# (published BLEU on newstest2014: 26.35). docs/reference/recipes.md lists the differences from that code.
task: translation

model:
  name: transformer
  encoder_layers: 6
  decoder_layers: 6
  width: 512
  ffn_width: 2048
  heads: 8
  norm: pre
  dropout: 0.1

data:
  vocabulary_size: 33708
  max_length: 256
  bucket_size: 4096  # tokens per GPU in the published run

loss:
  label_smoothing: 0.1

train:
  max_steps: 100000
  batch_size: 32768  # tokens: 4,096 on each of 8 GPUs

optimizer:
  name: adam
  lr: 2.0
  betas: [0.9, 0.997]
  epsilon: 1e-9

schedule:
  name: noam
  unit: steps
  warmup: 8000

decode:
  beam_size: 5
  length_penalty: 0

eval:
  every_steps: 2000
  batch_size: 8192

checkpoint:
  keep: 5  # for `zoo average`

log:
  every_steps: 100

# The demo, used when no data is given: a narrow, shallow Transformer on made-up sentences.
demo:
  model: {encoder_layers: 2, decoder_layers: 2, width: 64, ffn_width: 128, heads: 4, dropout: 0, attention_dropout: 0, ffn_dropout: 0}
  data: {vocabulary_size: 300, max_length: 24, bucket_size: null}
  train: {max_steps: 400, batch_size: 384}
  optimizer: {lr: 0.3, betas: [0.9, 0.98]}
  schedule: {warmup: 60}
  decode: {length_penalty: 0.6, extra_length: 8}
  eval: {every_steps: 80, batch_size: null}
  log: {every_steps: 20}
