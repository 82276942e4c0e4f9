# STGAN for a thousand images of 64 pixels and a CPU.
base: ../stgan.yaml

model:
  width: 16
  num_layers: 4
  norm_momentum: 0.95
  discriminator_width: 24
  discriminator_layers: 4
  discriminator_hidden: 128
  discriminator_norm: none
  critic_steps: 2
data: {image_size: 64, centre_crop: 1.0, recipe_attributes: [Dark_Glasses], augment: {flip: true}}
loss: {fake_attributes: 1}
train: {epochs: 28, batch_size: 8, ema: 0.99}
optimizer: {lr: 5e-4}
schedule: {name: polynomial, power: 1, milestones: [], decay_start: 0.5}
eval: {every_epochs: 4}

demo:
  model: {num_layers: 3, discriminator_layers: 3, discriminator_hidden: 64, critic_steps: 1}
  data: {image_size: 32, recipe_attributes: []}
  train: {epochs: 16, ema: null}
  optimizer: {lr: 1e-3}
