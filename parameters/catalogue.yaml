# Your own table: one compact BLIP-2, every row, the case kept, and each category a domain, however uneven. A tenth of
# each domain is kept for validation, and a tenth for the test. docs/data.md describes the table.
#
#   alcie data catalogue --set data.path=products.csv            what is read, and what is dropped
#   alcie run catalogue --set data.path=products.csv --dry-run   the time it will take
#   alcie reproduce catalogue --set data.path=products.csv
name: catalogue
models:
  blip2:
    max_tokens: 256         # Generation stops at the length of your longest training caption.
    vocabulary: seen
    encoder_layers: 0
    layers: 1
    width: 384
    dropout: 0
strategies: [steady_replay]  # Recommended by docs/results.md. With many categories, ramped_replay costs less.
training: {epochs: 6, batch_size: 16, learning_rate: 0.001}
memory: {capacity: 0.166}   # A sixth of the training data.
embedder: {kind: small}
