data:
  train: rows.csv
  test: null
  validation: 0.15
  target: y
  ignore: [patient_id]
  task: regression
  positive: null
  weight: null
  split: time
  split_by: date
  columns: {}
  numbers: bins
  bins: 3
  one_hot: 4
  min_count: 1
  number_means: false
  image_size: null
  channels: null
  memory_mb: 512.0
  encoding: utf-8
  delimiter: null
  sheet: null
  header: true
  names: null
  decimal: null
  day_first: null
  missing: null
  ragged: refuse
  totals: refuse

model:
  - {type: dense, units: 4, init: he_uniform}
  - tanh
  - {type: dense, units: 1, init: he_uniform}

loss: mse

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
  calibrate: false
  threshold: null
  init_from: null
  augment: {flip: false, shift: 0, cutout: 0}

search: {}
