# STGAN as PaddlePaddle/benchmark times it: the generator learns in every step, and the discriminator has no norm.
base: stgan

model: {critic_steps: 1, discriminator_norm: none}
