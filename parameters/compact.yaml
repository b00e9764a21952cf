# Your own table with one compact BLIP-2: far quicker than `catalogue`, but only for the letters that Flan-T5 knows.
# It is also how a folder of `catalogue` goes on whose runs are called blip2-...
#
#   alcie reproduce compact --set data.path=products.csv
#   alcie reproduce compact --set data.path=products.csv --out results/catalogue
name: compact
models:
  blip2:
    max_tokens: 256         # Generation stops at the length of your longest training caption.
    vocabulary: seen
    encoder_layers: 0
    layers: 1
    width: 384
    dropout: 0
# For categories that differ, consider [experts]: see "Which to choose" in docs/results.md.
strategies: [steady_replay]  # With many categories, ramped_replay costs less.
training: {epochs: 6, batch_size: 16, learning_rate: 0.001}
memory: {capacity: 0.166}   # A sixth of the training data.
embedder: {kind: small}
