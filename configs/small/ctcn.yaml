# C-TCN for tens or hundreds of videos with features of any width, sized for one or two CPU cores.
# Set data.window to a few times the longest action, in feature rows.
base: ../ctcn_i3d.yaml

model: {concepts: 16, width: 0.125, depth: [1, 1, 1, 1], dropout: 0.1}
data: {length: 256, window: 384, eval_resize: area}
train: {epochs: null, max_steps: 1500, batch_size: 8}
optimizer: {name: adamw, lr: 2e-3, weight_decay: 0.05, decay_norm_and_bias: false, clip_norm: 5}
schedule: {name: cosine, unit: steps, warmup: 30, milestones: []}
eval: {every_steps: 500}
log: {every_steps: 50}
detect: {max_candidates: 1000}
metric: {tious: [0.3, 0.4, 0.5, 0.6, 0.7]}

demo:
  data: {length: 64}
  train: {max_steps: 200}
