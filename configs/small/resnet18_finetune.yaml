# The fast way to a good classifier: fine-tune an ImageNet ResNet-18 (a 47 MB download).
base: ../resnet18.yaml

model: {pretrained: timm/resnet18.a1_in1k}
data:
  image_size: 128
  augment: {crop_area: [0.35, 1.0]}
train: {epochs: 3, batch_size: 32}
optimizer: {name: adamw, lr: 1e-3, weight_decay: 0.05, decay_norm_and_bias: false}
schedule: {name: cosine, warmup: 0.3}

demo:
  data:
    image_size: 32
    augment: {crop_area: [0.8, 1.0]}
