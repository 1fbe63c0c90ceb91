# A transformer that learns to add, from lines such as 47+38=85. Then try it:
#   nntrain generate --prompt "47+38=" --length 3 --temperature 0
# For prose, add --set data.train=book.txt --set data.context=128
data: {train: ../data/sums.txt, task: language, context: 32, validation: 0.05}

model:
  - {type: embedding, units: 64}        # a vector for each character
  - type: repeat
    times: 2
    layers:
      - type: residual                  # each step gathers from those before it
        layers: [layer_norm, {type: attention, heads: 4, causal: true, rotary: true}]
      - type: residual                  # and then works on what it has gathered
        layers: [layer_norm, {type: dense, units: 256}, gelu, {type: dense, units: 64}]
  - layer_norm
  - dense                               # a score for each possible next character
  - softmax

optimizer: {type: muon, weight_decay: 0.1}
schedule: {type: linear, hold: 0.3}
training: {epochs: 10, batch_size: 16}
