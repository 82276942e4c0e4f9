# STGAN as PaddlePaddle/benchmark times it: the generator is updated in every step.
# The discriminator has no normalisation layers.
base: stgan

model: {critic_steps: 1, discriminator_norm: none}
