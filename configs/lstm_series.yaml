# An LSTM that forecasts your own series. It follows no published recipe.
task: series

model:
  name: lstm
  hidden: 64
  num_layers: 1
  dropout: 0.2

data:
  window: 48
  max_skipped: 0.5  # one missing value skips every window that contains it
  workers: 0  # a batch is a few slices of one array

train:
  epochs: 20
  batch_size: 64

optimizer:
  name: adam
  lr: 0.002
  clip_norm: 1.0

schedule:
  name: cosine

eval:
  batch_size: 256
  patience: 4

log:
  every_steps: 100

# Applied when no data is given: a 12-hour forecast of synthetic hourly data.
demo:
  model: {hidden: 32, dropout: 0.0}
  data: {window: 24, horizon: 12}
  optimizer: {lr: 0.01}
  eval: {batch_size: 64}
  log: {every_steps: 18}
