# The fast way to a good classifier of English text: fine-tune a six-layer MiniLM (a 91 MB download).
base: ../bert.yaml

model:
  pretrained: sentence-transformers/all-MiniLM-L6-v2
  layers: 6
  width: 384
  ffn_width: 1536
train: {epochs: 2}
optimizer: {lr: 1e-4}

demo:
  model: {pretrained: null, layers: 2, width: 64, ffn_width: 256}
  train: {epochs: 12}
  optimizer: {lr: 2e-3}
