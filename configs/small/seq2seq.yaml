# LSTMs with attention for tens of thousands of short sentence pairs, sized for one CPU core.
base: ../seq2seq.yaml

model:
  hidden: 256
  num_layers: 1
  dropout: 0.2
  embedding_dropout: 0.2
  tie_output: true
data: {source_vocabulary_size: 3000, vocabulary_size: 3000, max_length: 128}
loss: {label_smoothing: 0.1, per: token}
train: {epochs: 12, batch_size: 1024}
optimizer: {name: adamw, lr: 4e-3, betas: [0.9, 0.98], weight_decay: 0.05, decay_norm_and_bias: false, clip_norm: 1}
schedule: {name: polynomial, power: 1, warmup: 200, warmup_unit: steps}
decode: {beam_size: 5, length_penalty: 1.0, extra_length: 20}
eval: {every_epochs: 3, batch_size: 4096}
checkpoint: {every_steps: 250}

demo:
  model: {hidden: 64, dropout: 0, embedding_dropout: 0, tie_output: false}
  data: {source_vocabulary_size: 200, vocabulary_size: 200, max_length: 24}
  loss: {label_smoothing: 0, per: sentence}
  train: {epochs: null, max_steps: 1200, batch_size: 384}
  optimizer: {name: adam, lr: 1e-2, betas: [0.9, 0.999], weight_decay: 0, decay_norm_and_bias: true, clip_norm: 5}
  schedule: {name: constant, power: 0.9, warmup: 0, warmup_unit: null}
  decode: {beam_size: 4, length_penalty: 0.6, extra_length: 8}
  eval: {every_epochs: 1, batch_size: null}
  checkpoint: {every_steps: null}
