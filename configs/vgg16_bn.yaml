# VGG16 with BatchNorm and torchvision's ImageNet recipe (published top-1 / top-5: 73.360 / 91.516).
base: vgg16

model: {batch_norm: true}
optimizer: {lr: 0.1, weight_decay: 1e-4}
schedule: {name: piecewise, milestones: [30, 60]}

demo:
  optimizer: {lr: 0.02}
  schedule: {name: cosine}
