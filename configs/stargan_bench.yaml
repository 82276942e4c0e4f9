# StarGAN as PaddlePaddle/benchmark times it: the generator is updated in every step.
base: stargan

model: {critic_steps: 1, discriminator_slope: 0.2, discriminator_bias: false}
