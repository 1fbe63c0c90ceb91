# An autoencoder squeezes each digit's 64 pixels into 8 numbers, and draws it again. For the codes:
#   nntrain predict runs/autoencoder-1 data/digits.test.csv --layer 4 --keep digit
data:
  train: ../data/digits.train.csv
  test: ../data/digits.test.csv
  task: reconstruct                     # each sample is its own target
  ignore: digit

model:
  - {type: reshape, shape: [8, 8, 1]}
  - {type: conv2d, filters: 32, stride: 2}
  - relu
  - flatten
  - {type: dense, units: 8}             # layer 4: the code
  - {type: dense, units: 512}
  - relu
  - {type: reshape, shape: [4, 4, 32]}
  - {type: conv_transpose2d, filters: 1, kernel: 4, stride: 2}
  - flatten                             # a table's rows are flat
  - sigmoid                             # the pixels are scaled into its range

loss: binary_cross_entropy
optimizer: {type: adamw, lr: 1e-2}
schedule: one_cycle
training: {epochs: 40, batch_size: 32}
