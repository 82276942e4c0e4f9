# SE-ResNeXt-152 64x4d with PaddleClas's ImageNet recipe for the family, at 64 images on each of four GPUs.
# No score is published. model.group_width=2 gives the narrower network of PaddlePaddle/models 1.8.
base: se_resnext50

model: {depth: 152, dropout: 0.0}
data:
  augment: {mixup: 0.2}
loss: {label_smoothing: 0.1}
train: {batch_size: 256}
optimizer: {weight_decay: 7e-5}

demo:
  data:
    augment: {mixup: 0.0}
  train: {batch_size: 32}
