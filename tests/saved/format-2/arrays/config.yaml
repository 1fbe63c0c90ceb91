data:
  train: rows.npz
  test: null
  validation: 0.15
  target: null
  ignore: []
  task: regression
  positive: null
  exact_labels: null
  weight: null
  split: stratified
  split_by: null
  keep_together: true
  columns: {}
  numbers: shared
  bins: 32
  one_hot: 64
  min_count: 1
  number_means: false
  image_size: null
  channels: null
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
  - type: residual
    layers:
      - {type: conv2d, filters: 3, kernel: 3, stride: 1, padding: same, dilation: 1, groups: 1, init: he_uniform}
      - {type: batch_norm, momentum: 0.1, eps: 1.0e-05}
      - tanh
  - {type: avg_pool2d, size: 2, stride: null, padding: valid}
  - flatten
  - {type: layer_norm, eps: 1.0e-05}
  - {type: dense, units: 1, init: he_uniform}

loss: mse

optimizer: {type: sgd, lr: 0.01, weight_decay: 0.0, clip_norm: null, momentum: 0.9, nesterov: false}

schedule: {type: constant, warmup: 0.0}

training:
  epochs: 4
  batch_size: 8
  seed: 0
  patience: null
  monitor: loss
  folds: 1
  average: 0.0
  calibrate: false
  threshold: null
  init_from: null
  augment: {flip: true, shift: 1, cutout: 0}

search: {}
