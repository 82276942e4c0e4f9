# A quick classifier of English text, which fine-tunes a six-layer MiniLM (a 91 MB download).
# The schedule is for tens of thousands of rows. For a few thousand, raise train.epochs.
base: ../bert.yaml

model:
  pretrained: sentence-transformers/all-MiniLM-L6-v2
  layers: 6
  width: 384
  ffn_width: 1536
  dropout: 0.15
train:
  epochs: 2
  batch_size: 64
  ema: 0.998
  freeze: [backbone.words.*]  # the word embedding, which is half of the parameters
optimizer: {lr: 1e-4}

demo:
  model: {pretrained: null, layers: 2, width: 64, ffn_width: 256, dropout: 0.1}
  train: {epochs: 12, batch_size: 32, ema: null, freeze: []}
  optimizer: {lr: 2e-3}
