# CycleGAN as PaddlePaddle/benchmark times it: generators of half the width, with BatchNorm.
base: cyclegan

model: {width: 32, norm: batch, output_padding: false}

demo:
  model: {width: 16}
