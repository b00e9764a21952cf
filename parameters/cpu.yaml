# The study on real photographs, at a size for a laptop: compact models, and the titles of Fashion Product Images.
# docs/data.md says where to get the data, and docs/results.md what this scores.
#
#   alcie reproduce cpu --set data.path=FOLDER       36 runs, each about 5 minutes on one core before scoring
name: cpu
data:
  train_per_domain: 280     # Dresses have no more.
  validation_per_domain: 40
  test_per_domain: 80
  lowercase: true
  keep_split: "5c698c13b5b25c47"     # On the data of figures/, the split that its results were measured on.
models:                     # Chosen on the validation images of accessories, bottoms and dresses.
  blip2:
    vocabulary: seen
    encoder_layers: 0
    layers: 1
    width: 384
    dropout: 0
    training: {epochs: 6, batch_size: 16, learning_rate: 0.001}
  ofa:
    width: 192
    heads: 6
    dropout: 0.1
    training: {epochs: 20, batch_size: 8, learning_rate: 0.0005}
seeds: [42, 123, 456]
memory: {capacity: 280}     # A sixth of the training data.
replay: {every: 48}
embedder: {kind: small}
launcher: {threads: 1}
