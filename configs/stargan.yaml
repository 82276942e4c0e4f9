# StarGAN with its authors' CelebA recipe. docs/reference/recipes.md lists what differs.
task: image_translation

model: {name: stargan}

data:
  image_size: 128
  interpolation: bilinear
  recipe_attributes: [Black_Hair, Blond_Hair, Brown_Hair, Male, Young]
  exclusive: [[Black_Hair, Blond_Hair, Brown_Hair, Gray_Hair]]
  val_fraction: 0.05

train:
  max_steps: 200000
  batch_size: 16
  explosion_factor: 100000  # a GAN's gradients vary far more than a classifier's

optimizer: {name: adam, lr: 1e-4, betas: [0.5, 0.999]}
schedule: {name: constant}  # the original code's decay lowers the learning rate by only 0.1% in total
eval: {every_steps: 10000}
log: {every_steps: 100}

# Applied when no data is given: narrow networks that edit the glasses and hats of drawn faces of 32 pixels.
demo:
  model: {width: 16, num_blocks: 2, discriminator_width: 16, discriminator_layers: 4, critic_steps: 1}
  data: {image_size: 32, recipe_attributes: []}
  loss: {identity: 30}
  train: {epochs: 16, max_steps: null, batch_size: 8}
  optimizer: {lr: 1e-3}
  schedule: {name: polynomial, power: 1, unit: shares, decay_start: 0.5}
  eval: {every_steps: null, every_epochs: 4}
