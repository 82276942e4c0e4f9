# The medium model (published test perplexity: 83.7 with Paddle, 82.1 with TensorFlow).
base: lstm_ptb

model: {hidden: 650, dropout: 0.5, init_scale: 0.05}
data: {window: 35}
train: {epochs: 39}
schedule: {hold: 6, gamma: 0.8}

demo:
  model: {hidden: 64, dropout: 0.1, init_scale: 0.3}
  train: {epochs: 12}
  schedule: {hold: 8}
