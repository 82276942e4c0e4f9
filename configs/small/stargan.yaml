# StarGAN for a thousand images of 64 pixels and a CPU.
base: ../stargan.yaml

model: {width: 16, num_blocks: 3, discriminator_width: 24, discriminator_layers: 5, critic_steps: 1}
data: {image_size: 64, recipe_attributes: [Dark_Glasses]}
loss: {identity: 30}  # without it, a run this short may invert the colours
train: {epochs: 24, max_steps: null, batch_size: 8, ema: 0.99}
optimizer: {lr: 5e-4}
schedule: {name: polynomial, power: 1, unit: shares, decay_start: 0.5}
eval: {every_steps: null, every_epochs: 4}

demo:
  model: {num_blocks: 2, discriminator_width: 16, discriminator_layers: 4}
  data: {image_size: 32, recipe_attributes: []}
  train: {epochs: 16, ema: null}
  optimizer: {lr: 1e-3}
