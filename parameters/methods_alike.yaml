# The best method on two domains that look alike, men's and women's tops, where a router should struggle.
#
#   python scripts/tops_by_gender.py FOLDER tops.csv && alcie reproduce methods_alike --set data.path=tops.csv
extends: cpu
name: methods_alike
models: {ofa: null}
data:
  domains: {men: [Men], women: [Women]}
  train_per_domain: 120     # Women's tops have few more.
  keep_split: "e9bbfa9d9a31a749"     # On the data of figures/, the split that its results were measured on.
strategies: [none, steady_replay, joint, {method: experts, arguments: {start: fresh}}]
memory: {capacity: 40}      # A sixth of the training data.
metrics: [rouge_l, cider]
