# BMN with a classification head, for tens or hundreds of videos with features of any width, sized for two CPU cores.
# Set data.window to a few times the longest action, in feature rows.
base: ../bmn.yaml

model: {width: 0.25, bins: 16, max_duration: 64, classifier: true}
data: {length: 128, window: 384, eval_resize: area, augment: {move: true, crop: true}}
train: {epochs: null, max_steps: 1500, batch_size: 8, drop_last: false}
optimizer: {name: adamw, lr: 2e-3, weight_decay: 0.05, decay_norm_and_bias: false, clip_norm: 5}
schedule: {name: cosine, unit: steps, warmup: 30, milestones: []}
eval: {every_steps: 500}
log: {every_steps: 50}
detect: {max_detections: 200}
metric: {tious: [0.3, 0.4, 0.5, 0.6, 0.7]}

demo:
  model: {width: 0.125, bins: 8, max_duration: 16}
  data: {length: 32}
  train: {max_steps: 150}
