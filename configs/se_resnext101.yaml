# SE-ResNeXt-101 32x4d with the ImageNet recipe of PaddlePaddle/models 1.8 (published top-1 / top-5: 79.12 / 94.20).
base: se_resnext50

model: {depth: 101}
optimizer: {weight_decay: 1.5e-5}
