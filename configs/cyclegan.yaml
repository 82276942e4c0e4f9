# CycleGAN with its authors' recipe (published FID from horse to zebra: 62.1).
# docs/reference/recipes.md lists what differs.
task: image_translation

model: {name: cyclegan}

data:
  image_size: 256
  centre_crop: null
  augment: {zoom: 1.1172}  # resized to 286, then cropped
  val_fraction: 0.05

train:
  epochs: 200
  batch_size: 1
  explosion_factor: 100000  # a GAN's gradients vary far more than a classifier's

optimizer: {name: adam, lr: 2e-4, betas: [0.5, 0.999]}
schedule: {name: polynomial, power: 1, unit: shares, decay_start: 0.5}
eval: {every_epochs: 5}
log: {every_steps: 100}

# Applied when no data is given: narrow networks that put glasses on drawn faces of 32 pixels.
demo:
  model: {width: 16, num_blocks: 2, discriminator_width: 16, discriminator_layers: 2}
  data: {image_size: 32, centre_crop: 1.0, recipe_attributes: [], augment: {zoom: 1.0}}
  loss: {identity: 1}
  train: {epochs: 8, batch_size: 4}
  optimizer: {lr: 1e-3}
  eval: {every_epochs: 4}
