# CycleGAN for a thousand images of 64 pixels and a CPU.
base: ../cyclegan.yaml

model: {width: 16, num_blocks: 3, discriminator_width: 32}
data: {image_size: 64, centre_crop: 1.0, recipe_attributes: [Dark_Glasses], augment: {zoom: 1.0}}
train: {epochs: 12, batch_size: 4}
optimizer: {lr: 5e-4}
eval: {every_epochs: 2}

demo:
  model: {num_blocks: 2, discriminator_width: 16}
  data: {image_size: 32, recipe_attributes: []}
  train: {epochs: 8}
  optimizer: {lr: 1e-3}
  eval: {every_epochs: 4}
