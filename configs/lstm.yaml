# The digits as sequences: an LSTM reads each one a row of pixels at a time.
data:
  train: ../data/digits.train.csv
  test: ../data/digits.test.csv
  target: digit

model:
  - {type: reshape, shape: [8, 8]}            # steps, channels
  - {type: lstm, units: 64, direction: both}  # gives the last state of each direction
  - {type: dropout, rate: 0.2}
  - dense
  - softmax

optimizer: {type: adamw, lr: 1e-2, clip_norm: 1}
schedule: one_cycle
training: {epochs: 30, batch_size: 32}
