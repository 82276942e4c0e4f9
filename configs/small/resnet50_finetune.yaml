# Slower than resnet18_finetune, and more accurate: fine-tune the last six blocks of an ImageNet ResNet-50 (103 MB).
# The rest is frozen. Random crops enlarge the objects in training, so evaluation uses a larger image size.
base: ../resnet50.yaml

model: {pretrained: timm/resnet50.tv_in1k}
data:
  image_size: 160
  eval_size: 192
  eval_crop: 1.0
  augment: {crop_area: [0.35, 1.0]}
train:
  epochs: 2
  batch_size: 32
  freeze: ["conv1.*", "bn1.*", "layer[12].*", "layer3.[012].*"]
  ema: 0.99
loss: {label_smoothing: 0.1}
optimizer:
  name: adamw
  lr: 3e-4
  weight_decay: 0.05
  decay_norm_and_bias: false
  layer_decay: 0.9
  groups: [{match: "fc.*", lr_scale: 5}]
schedule: {name: cosine, warmup: 0.3, milestones: []}

demo:
  model: {pretrained: null}
  data:
    image_size: 32
    eval_size: 32
    augment: {crop_area: [0.8, 1.0]}
  train: {freeze: []}
  optimizer: {lr: 1e-3}
