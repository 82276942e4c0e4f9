# A WGAN-GP that learns to draw points from a ring of radius 2.
task: adversarial.task:Imitation

model: {name: wgan_gp}
data: {workers: 0}
train: {epochs: 30, batch_size: 64}
optimizer: {name: adam, lr: 0.003, betas: [0.5, 0.9]}
generator_optimizer: {name: adam, lr: 0.001, betas: [0.5, 0.9]}
schedule: {name: cosine}
eval: {every_epochs: 10}  # without a validation split, this is how often it saves
log: {every_steps: 300}
