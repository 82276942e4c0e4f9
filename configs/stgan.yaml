# STGAN with its authors' CelebA recipe (published SSIM of the reconstruction: 0.948).
# docs/reference/recipes.md lists what differs.
task: image_translation

model: {name: stgan}

data:
  image_size: 128
  centre_crop: 0.955  # 170 of CelebA's 178 pixels
  augment: {flip: false}
  recipe_attributes: [Bald, Bangs, Black_Hair, Blond_Hair, Brown_Hair, Bushy_Eyebrows, Eyeglasses, Male,
    Mouth_Slightly_Open, Mustache, No_Beard, Pale_Skin, Young]
  exclusive: [[Black_Hair, Blond_Hair, Brown_Hair, Gray_Hair], [Bald, Bangs], [Straight_Hair, Wavy_Hair]]
  val_fraction: 0.05

train:
  epochs: 200
  batch_size: 32
  drop_last: true
  explosion_factor: 100000  # a GAN's gradients vary far more than a classifier's

optimizer: {name: adam, lr: 2e-4, betas: [0.5, 0.999]}
schedule: {name: piecewise, unit: shares, milestones: [0.5]}
eval: {every_epochs: 2}
log: {every_steps: 100}

# Applied when no data is given: narrow networks that edit the glasses and hats of drawn faces of 32 pixels.
demo:
  model:
    width: 16
    num_layers: 3
    norm_momentum: 0.95
    discriminator_width: 24
    discriminator_layers: 3
    discriminator_hidden: 64
    discriminator_norm: none  # with instance norm, the discriminator misses the colour cast of a short run
    critic_steps: 1
  data: {image_size: 32, centre_crop: 1.0, recipe_attributes: [], augment: {flip: true}}
  loss: {fake_attributes: 1}
  train: {epochs: 16, batch_size: 8}
  optimizer: {lr: 1e-3}
  schedule: {name: polynomial, power: 1, milestones: [], decay_start: 0.5}
  eval: {every_epochs: 4}
