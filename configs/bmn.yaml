# BMN with the ActivityNet 1.3 recipe of PaddlePaddle/models 1.8 (published validation AUC: 67.19, AR@100: 75.32).
# Its proposals have no classes. For mAP, set metric.class_scores, or set model.classifier as small/bmn does.
task: localisation

model:
  name: bmn

data:
  length: 100
  eval_resize: linear
  augment: {move: false, crop: false}

train:
  epochs: 9
  batch_size: 16
  drop_last: true

optimizer:
  name: adam
  lr: 1e-3
  weight_decay: 1e-4

schedule:
  name: piecewise
  unit: shares
  milestones: [0.775]  # step 4,200 on ActivityNet

detect:
  min_score: 0
  nms_tiou: 1
  soft_nms_sigma: 0.4
  soft_nms_from: [0.55, 0.9]
  soft_nms_min_score: 0
  max_detections: 100

metric:
  recall_at: [1, 5, 10, 100]

# Applied when no data is given: a narrow BMN that also classifies, on synthetic features.
demo:
  model: {width: 0.125, bins: 8, max_duration: 24, classifier: true}
  data: {length: 48, eval_resize: area, augment: {move: true, crop: true}}
  train: {epochs: 25, batch_size: 8}
  optimizer: {lr: 5e-3}
  eval: {every_epochs: 5}
  metric: {tious: [0.3, 0.5, 0.7]}
