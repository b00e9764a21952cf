# The benchmark: the models and six strategies of `cpu` on fewer images, so that the plain loop finishes too. OFA
# trains its trunk here, as in the thesis, for fewer epochs and with no dropout. docs/speed.md has the figures.
#
#   papermill notebooks/speed.ipynb speed.ipynb -p data_path FOLDER
name: speed
data:
  train_per_domain: 32
  validation_per_domain: 4
  test_per_domain: 8
  lowercase: true
models:
  blip2:
    vocabulary: seen
    encoder_layers: 0
    layers: 1
    width: 384
    dropout: 0
    training: {epochs: 6, learning_rate: 0.001}
  ofa:
    width: 192
    heads: 6
    freeze_trunk: false
    training: {epochs: 5, learning_rate: 0.0005}
memory: {capacity: 32}
replay: {every: 48}
embedder: {kind: small}
bertscore: {model: FacebookAI/roberta-base}
