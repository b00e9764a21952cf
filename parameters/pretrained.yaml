# SmolVLM with LoRA on the data and splits of `cpu`, against retrieval with SigLIP. Its recipe is a starting point,
# and no whole run has been made: docs/pretrained.md has what was measured, and the cost that follows from it.
#
#   alcie reproduce pretrained --set data.path=FOLDER       3 runs
name: pretrained
data:
  train_per_domain: 280
  validation_per_domain: 40
  test_per_domain: 80
  lowercase: true
models:
  smolvlm:
    kind: hf
    checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct
    prompt: Name this product.
    image_size: 256         # 16 image tokens.
    lora: {rank: 16, alpha: 32}
    general: {}
strategies: [none, random, steady_replay]
training: {epochs: 4, batch_size: 8, learning_rate: 0.0006}
decoding: {cut_loops: true, batch_size: 64}
evaluation: {all_domains: true, validation: false}    # The first gives the untrained model's scores.
memory: {capacity: 280}
replay: {every: 48}
embedder: {kind: transformers, clip: google/siglip-base-patch16-224}
launcher: {workers: 1}
