# The references and ablations behind docs/results.md, on the BLIP-2 of `cpu`. It extends that profile's folder.
#
#   alcie reproduce evidence --set data.path=FOLDER --out results/cpu      each run takes about 5 minutes on one core
name: cpu
data:
  train_per_domain: 280
  validation_per_domain: 40
  test_per_domain: 80
  lowercase: true
  keep_split: "5c698c13b5b25c47"     # On the data of figures/, the split that its results were measured on.
models:
  blip2:
    vocabulary: seen
    encoder_layers: 0
    layers: 1
    width: 384
    dropout: 0
    training: {epochs: 6, batch_size: 16, learning_rate: 0.001}
strategies:
  [none, random, random_unbounded, uncertainty, diversity, hybrid,
   joint, herding, uncertainty_whole, diversity_whole, hybrid_whole,
   balanced_replay, ramped_replay, steady_replay,
   {label: half_weight_replay, selection: steady_replay, replay: {weight: 0.5}},
   {label: frequent_replay, selection: steady_replay, replay: {weight: 1}}]
seeds: [42, 123, 456]
memory: {capacity: 280}
replay: {every: 48}
embedder: {kind: small}
launcher: {threads: 1}
sweeps:
  replay_rate:
    strategies: [random]
    values:
      every_192: {replay.every: 192}
      every_48: {replay.every: 48}
      every_16: {replay.every: 16}
      pooled: {replay.mode: pooled}
  capacity:
    strategies: [random]
    values:
      "70": {memory.capacity: 70}
      "280": {memory.capacity: 280}
      "1120": {memory.capacity: 1120}
  split:
    strategies: [none, random]
    values:
      product: {data.split_by: product}
      image: {data.split_by: image}
  order:
    strategies: [none, random]
    values:
      thesis: {}
      reversed: {data.order: [tops, shoes, outerwear, dresses, bottoms, accessories]}
