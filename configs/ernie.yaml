# ERNIE 1.0 with its authors' recipe for ChnSentiCorp (published accuracy on its dev set: 0.952).
# The network is BERT with ReLU. With ERNIE 3.0's weights, the sizes and the task embedding are taken from those.
base: bert.yaml

model:
  pretrained: official  # PaddleNLP's weights and vocabulary
  pretrained_needed: ERNIE's pretrained weights
  activation: relu
  vocabulary_size: 18000
  positions: 513
data: {max_length: 256}
train: {epochs: 10, batch_size: 24}
optimizer: {lr: 5e-5, epsilon: 1e-8}
schedule: {name: constant, warmup: 0}

demo:
  model: {pretrained: null, pretrained_needed: null, vocabulary_size: 200}
  data: {max_length: 16}
  train: {epochs: 12, batch_size: 32}
  optimizer: {lr: 1e-3}
