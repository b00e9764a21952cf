# Does the answer of `remember` carry over to a trained model? The BLIP-2 of `confirm`, selecting by the thesis's CLIP.
# Declared before it was run. Change nothing under `confirmatory`, and add no seed to it.
#
#   alcie run remember_blip2 --set data.path=FOLDER && alcie report results/remember_blip2      36 runs
extends: remember
name: remember_blip2
models:
  kernel: null
  blip2:
    vocabulary: seen
    encoder_layers: 0
    layers: 1
    width: 384
    dropout: 0
    training: {epochs: 6, batch_size: 16, learning_rate: 0.001}
data: {validation_per_domain: 40}       # As in `confirm`, since they choose each phase's best epoch.
metrics: [rouge_l, cider]
strategies: [random, diversity, typical]
seeds: [3101, 3102, 3103, 3104, 3105, 3106]
orders: 1
replay: {every: 48}
sweeps:
  capacity:
    values:
      "30": {memory.capacity: 30}
      "280": {memory.capacity: 280}
    confirmatory:
      models: [blip2]
      strategies: [diversity, typical]
      baseline: random
      seeds: [3101, 3102, 3103, 3104, 3105, 3106]
      orders: 1
      metric: rouge_l
      margin: 0.01
      alpha: 0.05
