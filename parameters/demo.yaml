# The demo: the closed-form captioner learns four kinds of drawn garment in turn, first with no memory and then with
# a random one. The data is SYNTHETIC, so the scores say nothing about real photographs.
#
#   alcie reproduce demo        downloads one model, of 610 MB
name: demo
data:
  drawn_products: 88
  drawn_views: 1
  order: [accessories, dresses, shoes, tops]
  train_per_domain: 64
  validation_per_domain: 4
  test_per_domain: 20
models:
  # The tower is also the embedder, so each image is embedded once.
  closed_form: {kind: kernel, tower: timm/vit_base_patch32_clip_224.openai}
strategies: [none, random]
training: {epochs: 4, batch_size: 16}   # Nothing trains on these batches. Selection sees them.
memory: {capacity: 96}                  # Of 256 training images.
evaluation: {validation: false}
metrics: [rouge_l, bleu4]
launcher: {workers: 1}
