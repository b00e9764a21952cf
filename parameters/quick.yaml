# A longer look than `demo`: both compact models and all six strategies, on garments that ALCIE draws. The data is
# SYNTHETIC, so the scores show that the system works, and say nothing about real photographs.
#
#   alcie reproduce quick        about 9 minutes on 2 cores, once the models are downloaded
name: quick
data:
  drawn_products: 102
  drawn_views: 2
  train_per_domain: 144
  validation_per_domain: 20
  test_per_domain: 40
models:
  blip2:
    vocabulary: seen
    encoder_layers: 0
    layers: 1
    width: 256
    queries: 4
    dropout: 0
    training: {epochs: 3, learning_rate: 0.002}
  ofa:
    training: {epochs: 8, learning_rate: 0.001}
training: {batch_size: 8}
memory: {capacity: 144}     # A sixth of the training data.
replay: {every: 24}
embedder: {kind: small}
bertscore: {model: distilbert/distilbert-base-uncased}
launcher: {threads: 1}
