# A study of seconds. It has dropout and accumulation, so that a resumed run has all kinds of state to restore.
data:
  drawn_products: 12
  drawn_views: 2
  order: [accessories, bottoms, dresses]
  train_per_domain: 14
  validation_per_domain: 4
  test_per_domain: 4
models:
  ofa: {image_size: 32, width: 32, heads: 2, merges: 1000, dropout: 0.1}
training: {epochs: 3, batch_size: 4, accumulation: 2, learning_rate: 0.01}
memory: {capacity: 8}
replay: {every: 8}
embedder: {kind: small, image_size: [28, 28]}
metrics: [rouge_l]
launcher: {workers: 1, threads: 1}
