# Which images are worth a caption? Nine comparisons of acquisitions, on the data and captioner of `remember`.
# Declared before it was run. Change nothing under `confirmatory`, and add no seed or order to it.
#
#   alcie run label --set data.path=FOLDER && alcie report results/label      192 runs; notebook 18 draws them
extends: remember
name: label
strategies:                   # Each keeps every caption that it buys, so only the buying differs.
  - {label: buy_random, labelling: {acquisition: random}, arguments: {probability: 1}, selection: random}
  - {label: buy_uncertain, labelling: {acquisition: uncertainty}, arguments: {probability: 1}, selection: random}
  - {label: buy_diverse, labelling: {acquisition: diversity}, arguments: {probability: 1}, selection: random}
  - {label: buy_typical, labelling: {acquisition: typical}, arguments: {probability: 1}, selection: random}
memory: {capacity: null}
labelling: {budget: 36, rounds: 3}
training: {epochs: 1, batch_size: 64}
seeds: [3201]
sweeps:
  capacity: null
  budget:
    values:
      "12": {labelling.budget: 12}
      "36": {labelling.budget: 36}
      "108": {labelling.budget: 108}
    confirmatory:
      models: [kernel]
      strategies: [buy_uncertain, buy_diverse, buy_typical]
      baseline: buy_random
      seeds: [3201]
      orders: 16
      metric: rouge_l
      margin: 0.01
      alpha: 0.05             # For all three budgets together.
