# Faster R-CNN for a few hundred photos and a CPU: fine-tune an ImageNet ResNet-18 (a 47 MB download) at 288 pixels.
base: mask_rcnn.yaml

model: {masks: false, fpn_channels: 64, box_hidden: 256}
data: {image_size: 288}
train: {epochs: 6}
eval: {every_epochs: 2}

# These values make the demo the same as the full recipe's.
demo:
  model: {backbone: resnet10, fpn_channels: 32, box_hidden: 128}
  data:
    image_size: 64
    augment: {scales: [0.85, 1.0]}
  train: {epochs: 10}
  optimizer: {weight_decay: 0.01, decay_norm_and_bias: true}
  schedule: {warmup: 0.5}
