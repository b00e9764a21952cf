# `remember` and `label` in miniature, on garments that ALCIE draws. The data is SYNTHETIC, so the scores show that the
# studies and notebooks 17 and 18 work, and say nothing about real photographs.
#
#   alcie reproduce rehearsal        114 runs
name: rehearsal
data:
  drawn_products: 42
  drawn_views: 1
  order: [accessories, bottoms, shoes]
  train_per_domain: 28
  validation_per_domain: 2
  test_per_domain: 12
  split_seed: 1
models:
  kernel: {tower: timm/vit_base_patch32_clip_224.openai}
strategies:
  - {label: keep_all, selection: random, arguments: {probability: 1}, memory: {capacity: null}}
seeds: [1]
orders: 6
training: {epochs: 2, batch_size: 14}
sweeps:
  capacity:
    strategies: [reservoir, uncertainty, typical]
    values:
      "6": {memory.capacity: 6}
      "18": {memory.capacity: 18}
      "36": {memory.capacity: 36}
    confirmatory: {models: [kernel], strategies: [uncertainty, typical], baseline: reservoir, seeds: [1]}
  budget:
    strategies:
      - {label: buy_random, labelling: {acquisition: random}, arguments: {probability: 1}, selection: random}
      - {label: buy_uncertain, labelling: {acquisition: uncertainty}, arguments: {probability: 1}, selection: random}
      - {label: buy_typical, labelling: {acquisition: typical}, arguments: {probability: 1}, selection: random}
    values:
      "4": {labelling: {budget: 4, rounds: 2}}
      "8": {labelling: {budget: 8, rounds: 2}}
      "16": {labelling: {budget: 16, rounds: 2}}
    confirmatory: {models: [kernel], strategies: [buy_uncertain, buy_typical], baseline: buy_random, seeds: [1]}
metrics: [rouge_l]
evaluation: {validation: false, every_phase: false}
launcher: {workers: 1, threads: 1}
