# A smoke test, and the profile of the notebooks' regression tests: three drawn domains (synthetic), and a model
# so small that it learns each domain's wording and ignores the image. Its scores say nothing about the method.
#
#   alcie reproduce tiny        about a minute of one core
name: tiny
data:
  drawn_products: 14
  drawn_views: 2
  order: [accessories, bottoms, shoes]
  train_per_domain: 16
  validation_per_domain: 4
  test_per_domain: 6
models:
  ofa: {image_size: 32, width: 160, heads: 2, merges: 300}
# A faster rate or a shorter warm-up lets rounding grow until captions differ between processors.
training: {epochs: 8, batch_size: 4, learning_rate: 0.0022, warmup: 0.3}
evaluation: {all_domains: true, validation: false}
memory: {capacity: 12}
replay: {every: 4}
embedder: {kind: small, image_size: [28, 28]}
metrics: [bleu4, precision4, rouge_l, meteor, cider, product_kind]
sweeps:
  replay_rate:
    strategies: [random]
    values:
      every_4: {replay.every: 4}
      every_64: {replay.every: 64}
launcher: {workers: 1, threads: 1}
