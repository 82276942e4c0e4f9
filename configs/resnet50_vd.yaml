# ResNet50-vd with the ImageNet recipe of PaddlePaddle/models 1.8 (published top-1: 79.12).
base: resnet50

model: {vd: true}
data:
  augment: {mixup: 0.2}
loss: {label_smoothing: 0.1}
train: {epochs: 200}
optimizer: {weight_decay: 7e-5}
schedule: {name: cosine, milestones: []}

demo:
  data:
    augment: {mixup: 0.0}
  train: {epochs: 3}
