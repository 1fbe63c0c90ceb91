data:
  train: rows.csv
  test: null
  validation: 0.3
  target: extras
  ignore: [review]
  task: multilabel
  positive: null
  exact_labels: null
  weight: null
  split: stratified
  split_by: null
  keep_together: true
  columns: {}
  numbers: standard
  bins: 32
  one_hot: 64
  min_count: 1
  number_means: false
  image_size: null
  channels: null
  sequences: null
  context: null
  tokenizer: null
  memory_mb: 512.0
  encoding: utf-8
  delimiter: null
  sheet: null
  header: true
  header_rows: null
  header_notes: null
  names: null
  decimal: null
  day_first: null
  missing: null
  ragged: refuse
  totals: refuse

model:
  - {type: dense, units: 3, init: he_uniform}

loss: {type: binary_cross_entropy, label_smoothing: 0.0, class_weights: null}

optimizer: {type: adam, lr: 0.02, weight_decay: 0.0, clip_norm: null, beta1: 0.9, beta2: 0.999, eps: 1.0e-08}

schedule: {type: constant, warmup: 0.0}

training:
  epochs: 4
  batch_size: 16
  seed: 0
  patience: null
  monitor: loss
  folds: 1
  average: 0.0
  calibrate: true
  threshold: null
  init_from: null
  augment: {flip: false, shift: 0, cutout: 0}

search: {}
