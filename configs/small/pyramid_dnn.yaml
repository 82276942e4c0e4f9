# PyramidDNN for a few thousand pairs on a CPU.
# It uses only bigrams, since longer n-grams rarely repeat in so little data.
base: ../pyramid_dnn.yaml

model: {term_rows: 100000, ngram_rows: 500000, longest_ngram: 2, phrases: false, table_range: 0.05}
data: {negatives: 2}
loss: {margin: 0.8}
train: {epochs: 24, batch_size: 64}
optimizer: {name: adagrad, lr: 0.001}
eval: {every_epochs: 6}

demo:
  model: {term_rows: 10000, ngram_rows: 20000, longest_ngram: 4, phrases: true, table_range: null}
  loss: {margin: 0.3}
  train: {epochs: 10, batch_size: 16}
  optimizer: {name: sgd, lr: 0.02}
  eval: {every_epochs: 1}
