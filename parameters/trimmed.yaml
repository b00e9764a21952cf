# Are the most uncertain samples what harms uncertainty selection? An exploratory ablation that passes over the
# most uncertain tenth of each batch. It extends the folder of `confirm`, whose verdicts it cannot move.
#
#   alcie run trimmed --set data.path=FOLDER --out results/confirm      3 more runs, each about 5 minutes on one core
extends: confirm
name: confirm
confirmatory: null
pilot: null
strategies: [random, uncertainty, {label: uncertainty_trimmed, selection: uncertainty, arguments: {skip: 0.1}}]
seeds: [1001, 1002, 1003]
