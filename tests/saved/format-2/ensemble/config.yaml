data:
  train: rows.csv
  test: null
  validation: 0.15
  target: price
  ignore: []
  task: regression
  positive: null
  exact_labels: null
  weight: null
  split: stratified
  split_by: null
  keep_together: true
  columns: {}
  numbers: bins
  bins: 3
  one_hot: 64
  min_count: 1
  number_means: false
  pairs: [[east, north]]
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
  - {type: scaled_dense, units: 4, init: he_uniform, speed: 10.0}
  - relu
  - {type: dense, units: 1, init: he_uniform}

loss: mse

optimizer: {type: adam, lr: 0.03, weight_decay: 0.0, clip_norm: null, beta1: 0.9, beta2: 0.999, eps: 1.0e-08}

schedule: {type: constant, warmup: 0.0}

training:
  epochs: 4
  batch_size: 8
  seed: 0
  patience: null
  monitor: loss
  folds: 2
  average: 0.0
  calibrate: true
  threshold: null
  init_from: null
  augment: {flip: false, shift: 0, cutout: 0}

ensemble:
  - weight: 2.0
    settings: {}
  - weight: 1.0
    settings:
      model:
        - {type: dense, units: 1}
      data.numbers: robust
  - weight: 1.0
    settings:
      optimizer.lr: 0.01

search: {}
