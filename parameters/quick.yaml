name: quick
data:
  drawn_products: 102
  drawn_views: 2
  train_per_domain: 144
  validation_per_domain: 20
  test_per_domain: 40
models:
  blip2: {vocabulary: seen, encoder_layers: 0, dropout: 0}
  ofa: {}
training: {epochs: 3, batch_size: 8, learning_rate: 0.002}
memory: {capacity: 144}
replay: {every: 24}
embedder: {kind: small}
bertscore: {model: distilbert/distilbert-base-uncased}
launcher: {threads: 1}
