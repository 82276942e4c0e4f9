# Faster R-CNN for a few hundred photos and a CPU: fine-tune an ImageNet ResNet-18 (a 47 MB download) at 288 pixels.
base: mask_rcnn.yaml

model: {masks: false, fpn_channels: 64, box_hidden: 256}
data: {image_size: 288}
train: {epochs: 6}
eval: {every_epochs: 2}

demo:
  model: {fpn_channels: 32, box_hidden: 128}
  data: {image_size: 64}
  train: {epochs: 10}
