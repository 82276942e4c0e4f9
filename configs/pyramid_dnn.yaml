# PyramidDNN with the sizes and the recipe of Paddle's benchmark. Its data is not public, and it has no published score.
# The embedding tables take 1.5 GB. docs/reference/recipes.md lists the differences from the original code.
task: matching

model:
  name: pyramid_dnn
  width: 256
  term_rows: 750000
  ngram_rows: 12000000
  hashes: 16
  longest_ngram: 4

data:
  max_length: 64

loss:
  margin: 0.1

train:
  epochs: 10
  batch_size: 128

optimizer:
  name: sgd
  lr: 0.02  # 1e-4 x 200 in the original code
  groups:
    - {match: "*_table.weight", lr_scale: 3.2}  # 1e-4 x 640 in the original code

schedule:
  name: constant

log:
  every_steps: 50

# The demo, used when no data is given: small tables, on made-up searches in a shop.
demo:
  model: {width: 32, term_rows: 10000, ngram_rows: 20000, hashes: 4}
  data: {max_length: 4, negatives: 2}
  loss: {margin: 0.3}
  train: {epochs: 10, batch_size: 16}
  optimizer: {lr: 0.02}
