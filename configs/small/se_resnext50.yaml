# SE-ResNeXt-50 from scratch on a few thousand photos, sized for two CPU cores.
base: ../se_resnext50.yaml

model: {dropout: 0.0, zero_init_residual: true}
data:
  image_size: 64
  augment: {crop_area: [0.35, 1.0]}
loss: {label_smoothing: 0.1}
train: {epochs: 10, batch_size: 32}
optimizer: {name: adamw, lr: 5e-4, weight_decay: 0.05, decay_norm_and_bias: false}
schedule: {warmup: 1}

demo:
  data:
    image_size: 32
    augment: {crop_area: [0.8, 1.0]}
  train: {epochs: 3}
