name: cpu
data:
  train_per_domain: 280
  validation_per_domain: 40
  test_per_domain: 80
  lowercase: true
models:
  blip2: {vocabulary: seen, encoder_layers: 0, dropout: 0}
  ofa: {}
seeds: [42, 123, 456]
training: {epochs: 5, batch_size: 16, learning_rate: 0.001}
memory: {capacity: 280}
replay: {every: 48}
embedder: {kind: small}
launcher: {threads: 1}
