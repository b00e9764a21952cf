# When does selection beat random sampling? Sixteen comparisons with the closed-form captioner, on product photographs.
# Declared before it was run. Change nothing under `confirmatory`, and add no seed or order to it.
#
#   alcie run remember --set data.path=FOLDER && alcie report results/remember      320 runs; notebook 17 draws them
name: remember
data:
  train_per_domain: 280
  validation_per_domain: 10   # The captioner needs none. The controls choose their settings on them.
  test_per_domain: 200        # More orders cannot make up for too few test products.
  lowercase: true
  split_seed: 3001            # No earlier run used this split seed, or the seed below.
models:
  kernel: {tower: timm/vit_base_patch32_clip_224.openai}    # The thesis's CLIP, by which selection clusters too.
embedder: {kind: openclip, clip: timm/vit_base_patch32_clip_224.openai}
strategies: [random, uncertainty, diversity, hybrid, typical]
seeds: [3001]
orders: 16                    # The seed draws other random numbers in each, so these are 16 replicates.
training: {epochs: 6, batch_size: 16}   # Nothing trains on these batches. Selection sees them, as it does in `confirm`.
memory: {capacity: 280}       # The thesis's sixth. These runs are also the sweep's last value.
sweeps:
  capacity:
    values:
      "30": {memory.capacity: 30}       # Five samples a domain.
      "60": {memory.capacity: 60}
      "120": {memory.capacity: 120}
      "280": {memory.capacity: 280}
    confirmatory:
      models: [kernel]
      strategies: [uncertainty, diversity, hybrid, typical]
      baseline: random
      seeds: [3001]
      orders: 16
      metric: rouge_l
      margin: 0.01
      alpha: 0.05             # For all four capacities together. Each has a quarter, under Holm's correction.
metrics: [rouge_l]
evaluation: {validation: false, every_phase: false}
keep_images: false
launcher: {threads: 1}
