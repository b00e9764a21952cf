# A smoke test, and the profile of the notebooks' regression tests: three drawn domains (synthetic), and a model
# too small to mean anything.
#
#   alcie reproduce tiny
name: tiny
data:
  drawn_products: 14
  drawn_views: 2
  order: [accessories, bottoms, dresses]
  train_per_domain: 16
  validation_per_domain: 4
  test_per_domain: 6
models:
  ofa: {image_size: 32, width: 32, heads: 2, merges: 1000}
training: {epochs: 8, batch_size: 8, learning_rate: 0.01}
evaluation: {all_domains: true}
memory: {capacity: 12}
replay: {every: 8}
embedder: {kind: small, image_size: [28, 28]}
metrics: [bleu4, precision4, rouge_l, meteor, cider, product_kind]
sweeps:
  replay_rate:
    strategies: [random]
    values:
      every_8: {replay.every: 8}
      every_64: {replay.every: 64}
launcher: {workers: 1, threads: 1}
