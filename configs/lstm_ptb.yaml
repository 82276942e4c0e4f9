# The small LSTM language model of Zaremba et al. for Penn Treebank
# (published test perplexity: 112.6 with Paddle, 115.9 with TensorFlow).
task: language

model:
  name: lstm
  hidden: 200
  num_layers: 2
  dropout: 0.0
  init_scale: 0.1

data:
  unit: words
  window: 20
  workers: 0  # batches are slices of one array, so workers would not help

train:
  epochs: 13
  batch_size: 20

optimizer:
  name: sgd
  lr: 1.0
  clip_norm: 5.0

schedule:
  name: exponential
  hold: 4
  gamma: 0.5

log:
  every_steps: 100

# The demo, used when no data is given: a narrow model on made-up sentences.
demo:
  model: {hidden: 48, init_scale: 0.3}
  data: {max_vocabulary: 100}
  train: {epochs: 8}
  optimizer: {name: adam, lr: 0.02}
  schedule: {hold: 5}
  log: {every_steps: 20}
