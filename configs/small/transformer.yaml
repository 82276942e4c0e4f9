# A Transformer for tens of thousands of short sentence pairs, sized for one CPU core.
base: ../transformer_base.yaml

model:
  encoder_layers: 3
  decoder_layers: 3
  width: 128
  ffn_width: 512
  heads: 4
  attention_bias: false
  ffn_bias: false
  dropout: 0.15
  attention_dropout: 0
  ffn_dropout: 0
data: {vocabulary_size: 4000, max_length: 128, bucket_size: null}
train: {max_steps: 7000, batch_size: 1280}
optimizer: {name: adamw, lr: 3e-3, betas: [0.9, 0.98], weight_decay: 0.05, decay_norm_and_bias: false, clip_norm: 1}
schedule: {name: polynomial, power: 1, warmup: 400}
decode: {length_penalty: 1.0, extra_length: 20}
eval: {every_steps: 1750}
checkpoint: {every_steps: 250}

demo:
  model: {encoder_layers: 2, decoder_layers: 2, width: 64, ffn_width: 128, dropout: 0}
  data: {vocabulary_size: 300, max_length: 24}
  train: {max_steps: 400, batch_size: 384}
  schedule: {warmup: 40}
  eval: {every_steps: 80}
  checkpoint: {every_steps: null}
