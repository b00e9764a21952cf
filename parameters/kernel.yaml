# The closed-form captioner on the data and splits of `cpu`: with every row kept, and with the thesis's six strategies.
#
#   alcie reproduce kernel --set data.path=FOLDER
name: kernel
data:
  train_per_domain: 280
  validation_per_domain: 40
  test_per_domain: 80
  lowercase: true
  keep_split: "5c698c13b5b25c47"     # On the data of figures/, the split that its results were measured on.
models: {kernel: {}}
strategies:
  - {label: keep_all, selection: random, arguments: {probability: 1}, memory: {capacity: null}}
  - none
  - random
  - random_unbounded
  - uncertainty
  - diversity
  - hybrid
training: {epochs: 6, batch_size: 16}   # Nothing trains on these batches. Selection sees them, as it does in `cpu`.
metrics: [rouge_l, cider, bleu4, product_kind, first_word, colours]
memory: {capacity: 280}
embedder: {kind: transformers}          # The captioner's tower, so that each image is embedded once.
launcher: {threads: 1}
