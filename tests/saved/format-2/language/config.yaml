data:
  train: rows.txt
  test: null
  validation: 0.15
  target: null
  ignore: []
  task: language
  positive: null
  exact_labels: null
  weight: null
  split: stratified
  split_by: null
  keep_together: true
  columns: {}
  numbers: raw
  bins: 32
  one_hot: 64
  min_count: 1
  number_means: false
  image_size: null
  channels: null
  sequences: null
  context: 8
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
  - {type: embedding, tokens: 31, units: 8}
  - positions
  - type: residual
    layers:
      - {type: rms_norm, eps: 1.0e-05}
      - {type: attention, heads: 2, causal: true, rotary: true, dropout: 0.0, bias: true, output_init: lecun_uniform}
  - {type: lstm, units: 4, output: all, direction: forward}
  - {type: dense, units: 31, init: he_uniform}

loss: {type: cross_entropy, label_smoothing: 0.0, class_weights: null}

optimizer: {type: muon, lr: 0.01, weight_decay: 0.01, clip_norm: null, beta1: 0.9, beta2: 0.95, eps: 1.0e-08, momentum: 0.95}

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
