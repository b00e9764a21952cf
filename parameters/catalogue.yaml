# Your own table, in any language: SmolVLM with LoRA, every row, the case kept, and each category a domain, however
# uneven. A tenth of each domain is kept for validation, and a tenth for the test. docs/data.md describes the table,
# and docs/pretrained.md the model. The profile `compact` is quicker, and continues a folder of blip2 runs.
#
#   alcie data catalogue --set data.path=products.csv            what is read, and what is dropped
#   alcie run catalogue --set data.path=products.csv --dry-run   the time it will take
#   alcie reproduce catalogue --set data.path=products.csv
name: catalogue
models:
  smolvlm:
    kind: hf
    checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct
    prompt: Name this product.
    image_size: 384
    max_tokens: 256         # Generation stops at the length of your longest training caption.
# For categories that differ, consider [experts]: see "Which to choose" in docs/results.md.
strategies: [steady_replay]  # With many categories, ramped_replay costs less.
training: {epochs: 3, batch_size: 8, learning_rate: 0.0008}
decoding: {cut_loops: true, batch_size: 64}
memory: {capacity: 0.166}   # A sixth of the training data.
embedder: {kind: small}
