# The thesis's study at full size: Table 4.1, on FACAD. 2 models x 6 strategies x 3 seeds = 36 runs.
#
#   alcie fetch thesis
#   alcie reproduce thesis --set data.path=FACAD --dry-run     times one batch on your machine
#   alcie reproduce thesis --set data.path=FACAD
#
# The costs below are ESTIMATES, worked out from the models' sizes. This file has only been run on a CPU, with tiny
# stand-ins for the checkpoints and the data. docs/models.md gives the arithmetic.
#
#   disk         about 140 GB besides FACAD: 20 of downloads, 63 of cached features, 42 of weights, 15 of checkpoints
#   GPU memory   in training, about 17 GB for BLIP-2 and 18 for OFA at 40 tokens a caption; 24 and 23 at 128
#   time         on one A100, about 4 hours a BLIP-2 run and 2 an OFA run: some 110 GPU hours in all
name: thesis
data:
  train_per_domain: 9000
  validation_per_domain: 1000
  test_per_domain: 2000
  split_by: product         # The thesis does not say. `image` lets a product's views, and so its caption, leak.
models:
  blip2:
    checkpoint: Salesforce/blip2-opt-2.7b
    max_tokens: 128
    training:
      batch_size: 32
      accumulation: 2
      weight_decay: 0.1
      schedule: cosine_with_restarts
      cycles: 3             # Not in the thesis: from its author's code.
  ofa:
    checkpoint: OFA-Sys/ofa-large-caption
    max_tokens: 512
    image_size: 224         # Not in the thesis: from its author's code.
    freeze_trunk: false
    gradient_checkpointing: true
    training:
      batch_size: 64
      accumulation: 1
      weight_decay: 0.0
      schedule: constant
strategies: [none, random, random_unbounded, uncertainty, diversity, hybrid]
seeds: [42, 123, 456]
training:                   # The optimiser is always AdamW.
  epochs: 20
  learning_rate: 5.0e-5
  betas: [0.9, 0.98]
  warmup: 500
  precision: fp16
  clip: 1.0                 # Not in the thesis: from its author's code.
decoding:                   # Beams and n-grams are not in the thesis: from its author's code.
  beams: 5
  no_repeat_ngram: 3
  max_new_tokens: 128
  batch_size: 32
memory:
  capacity: 10000
  per_batch: 16             # Section 4.5.2.
replay:
  every: 200
embedder:
  kind: openclip
  clip: timm/vit_base_patch32_clip_224.openai   # OpenAI's ViT-B/32, in OpenCLIP's format.
bertscore:
  model: FacebookAI/roberta-large
launcher: {memory_gb: 32}   # On Slurm. BLIP-2 is read in float32, and OFA's checkpoint passes through host memory.
checkpoint_seconds: 1200    # OFA's checkpoint is about 7.5 GB.
