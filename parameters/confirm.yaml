# Does selection beat random sampling? Four comparisons, declared before any of their runs, on the BLIP-2 of `cpu`.
# docs/statistics.md gives the analysis. Change nothing under `confirmatory`, and add no seed to it.
#
#   alcie run confirm --set data.path=FOLDER && alcie report results/confirm      45 runs, about four core-hours
name: confirm
data:
  train_per_domain: 280
  validation_per_domain: 40
  test_per_domain: 80
  lowercase: true
  keep_split: "5c698c13b5b25c47"     # On the data of figures/, the split that its results were measured on.
models:
  blip2:
    vocabulary: seen
    encoder_layers: 0
    layers: 1
    width: 384
    dropout: 0
    training: {epochs: 6, batch_size: 16, learning_rate: 0.001}
strategies: [none, random, uncertainty, diversity, hybrid]
seeds: [1001, 1002, 1003, 1004, 1005, 1006, 1007, 1008, 1009]      # No earlier run used these.
confirmatory:
  models: [blip2]
  strategies: [none, uncertainty, diversity, hybrid]
  baseline: random
  seeds: [1001, 1002, 1003, 1004, 1005, 1006, 1007, 1008, 1009]
  metric: rouge_l     # After the last domain, on the test images. Each domain weighs the same.
  margin: 0.01
  # The squared standard error is the variance of the seeds' mean differences over their number, plus the
  # covariance between seeds that comes from sharing test products, if positive. It has 8 degrees of freedom.
  test: paired_t
  # Over 8 tests: for each comparison, two-sided against zero, and one-sided against a gain of the margin.
  correction: holm
  alpha: 0.05
pilot: figures/cpu    # For --dry-run alone.
memory: {capacity: 280}
replay: {every: 48}
embedder: {kind: small}
metrics: [rouge_l, cider]
evaluation: {validation: false}
launcher: {workers: 1, threads: 1}
