# SmolVLM with LoRA on the data and splits of `cpu`, against retrieval with SigLIP. The recipe was chosen on
# validation images. docs/results.md has the results, and docs/speed.md the cost.
#
#   alcie reproduce pretrained --set data.path=FOLDER       6 runs
name: pretrained
data:
  train_per_domain: 280
  validation_per_domain: 40
  test_per_domain: 80
  lowercase: true
  keep_split: "5c698c13b5b25c47"     # On the data of figures/, the split that its results were measured on.
models:
  smolvlm:
    kind: hf
    checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct
    prompt: Name this product.
    image_size: 384         # 36 image tokens.
    lora: {rank: 16, alpha: 32}
    general: {}
strategies:                 # The last three are the best of methods.yaml, at the settings chosen there.
  - none
  - random
  - steady_replay
  - {method: experts, arguments: {start: fresh}}
  - {method: derpp, arguments: {strength: 0.1}}
  - {method: mir, arguments: {candidates: 10}}
training: {epochs: 3, batch_size: 8, learning_rate: 0.0008}
decoding: {cut_loops: true, batch_size: 64}
evaluation: {untrained: true, validation: false}
metrics: [rouge_l, cider, bleu4, product_kind]
memory: {capacity: 280}
replay: {every: 48}
embedder: {kind: transformers, clip: google/siglip-base-patch16-224}
launcher: {workers: 1}
