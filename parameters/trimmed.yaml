# Are the most uncertain samples what harms uncertainty selection? An exploratory ablation that passes over the
# most uncertain quarter of each batch. It extends the folder of `confirm`, whose verdicts it cannot move.
#
#   alcie run trimmed --set data.path=FOLDER --out results/confirm      6 more runs, each about 6 minutes on one core
extends: confirm
name: confirm
confirmatory: null
pilot: null
strategies:
  - random
  - uncertainty
  # In what one first phase stores, a quarter takes away most of the excess of rare words, and a tenth only half.
  - {label: trimmed_uncertainty, selection: uncertainty, arguments: {skip: 0.25}}
seeds: [1001, 1002, 1003, 1004, 1005, 1006]
