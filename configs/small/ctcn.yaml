base: ../ctcn_i3d.yaml

model: {concepts: 16, width: 0.125, depth: [1, 1, 1, 1], dropout: 0.1}
data: {length: 256, window: 384, eval_resize: area}
train: {epochs: 100, batch_size: 8}
optimizer: {name: adamw, lr: 2e-3, weight_decay: 0.05, decay_norm_and_bias: false, clip_norm: 5}
schedule: {name: cosine, unit: epochs, warmup: 3, milestones: []}
eval: {every_epochs: 50}
detect: {max_candidates: 1000}
metric: {tious: [0.3, 0.4, 0.5, 0.6, 0.7]}
