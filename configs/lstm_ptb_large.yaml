# The large model (published test perplexity: 78.1 with Paddle, 78.3 with TensorFlow).
base: lstm_ptb

model: {hidden: 1500, dropout: 0.65, init_scale: 0.04}
data: {window: 35}
train: {epochs: 55}
optimizer: {clip_norm: 10.0}
schedule: {hold: 14, gamma: 0.8695652173913044}  # 1 / 1.15

demo:
  model: {hidden: 96, dropout: 0.2, init_scale: 0.2}
  train: {epochs: 12}
  schedule: {hold: 8}
