# The best method on 24 small domains, a kind of product each. It shows what grows with their number.
#
#   alcie reproduce methods_many --set data.path=FOLDER
extends: cpu
name: methods_many
models: {ofa: null}
data:
  domains: {
    tshirts: [Tshirts], handbags: [Handbags], dresses: [Dresses], shirts: [Shirts], casual_shoes: [Casual Shoes],
    wallets: [Wallets], sweaters: [Sweaters], trousers: [Trousers], jeans: [Jeans], sweatshirts: [Sweatshirts],
    sports_shoes: [Sports Shoes], shorts: [Shorts], jackets: [Jackets], backpacks: [Backpacks], tops: [Tops],
    heels: [Heels], flip_flops: [Flip Flops], sandals: [Sandals], track_pants: [Track Pants],
    formal_shoes: [Formal Shoes], clutches: [Clutches], flats: [Flats], capris: [Capris], skirts: [Skirts]}
  train_per_domain: 32
  validation_per_domain: 4
  test_per_domain: 6
  keep_split: "c4e2fc13c744d30c"     # On the data of figures/, the split that its results were measured on.
strategies:
  - none
  - steady_replay
  - {method: experts, arguments: {start: fresh}}
  - {label: nearest_experts, method: experts, arguments: {start: nearest}}
seeds: [42]
memory: {capacity: 128}     # A sixth of the training data.
evaluation: {validation: false}
metrics: [rouge_l, cider]
