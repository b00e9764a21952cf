# Your own table, in any language, with the closed-form captioner. It keeps every training row, so it forgets nothing.
# It downloads one model, and embedding your images with that takes nearly all of the time.
#
#   alcie run instant --set data.path=products.csv
name: instant
models: {kernel: {}}
strategies:
  - {label: keep_all, selection: random, arguments: {probability: 1}, memory: {capacity: null}}
training: {epochs: 1, batch_size: 64}
evaluation: {validation: false}
metrics: [rouge_l, cider]
embedder: {kind: transformers}          # The captioner's tower, so that each image is embedded once.
launcher: {workers: 1}
