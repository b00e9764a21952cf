# The methods against forgetting, side by side on the BLIP-2 of `cpu`. docs/methods.md says what has been measured.
# Each sweep holds the three tries of one method's main setting, of which {} is the default and the study's own run.
# The report gives each method the try with the best validation score.
#
#   alcie reproduce methods --set data.path=FOLDER      81 runs of 5 minutes or more on one core
extends: cpu
name: methods
models: {ofa: null}
strategies: [none, random, steady_replay, joint, ewc, lwf, derpp, agem, mir, merge, experts]
metrics: [rouge_l, cider]
sweeps:
  steady_replay:
    strategies: [steady_replay]
    values:
      weight_0.5: {strategies: [{selection: steady_replay, replay: {weight: 0.5}}]}
      weight_0.75: {}
      weight_1: {strategies: [{selection: steady_replay, replay: {weight: 1}}]}
  ewc:
    strategies: [ewc]
    values:
      strength_50: {strategies: [{method: ewc, arguments: {strength: 50}}]}
      strength_500: {strategies: [{method: ewc, arguments: {strength: 500}}]}
      strength_5000: {}
  lwf:
    strategies: [lwf]
    values:
      strength_0.3: {strategies: [{method: lwf, arguments: {strength: 0.3}}]}
      strength_1: {}
      strength_3: {strategies: [{method: lwf, arguments: {strength: 3}}]}
  derpp:
    strategies: [derpp]
    values:
      strength_0.1: {strategies: [{method: derpp, arguments: {strength: 0.1}}]}
      strength_0.3: {}
      strength_1: {strategies: [{method: derpp, arguments: {strength: 1}}]}
  agem:
    strategies: [agem]
    values:
      per_domain_1: {}
      per_domain_4: {strategies: [{method: agem, replay: {per_domain: 4}}]}
      per_domain_16: {strategies: [{method: agem, replay: {per_domain: 16}}]}
  mir:
    strategies: [mir]
    values:
      candidates_10: {strategies: [{method: mir, arguments: {candidates: 10}}]}
      candidates_25: {strategies: [{method: mir, arguments: {candidates: 25}}]}
      candidates_50: {}
  merge:
    strategies: [merge]
    values:
      scale_0.5: {}
      scale_0.75: {strategies: [{method: merge, arguments: {scale: 0.75}}]}
      scale_1: {strategies: [{method: merge, arguments: {scale: 1}}]}
  experts:
    strategies: [experts]
    values:
      start_nearest: {}
      start_previous: {strategies: [{method: experts, arguments: {start: previous}}]}
      start_fresh: {strategies: [{method: experts, arguments: {start: fresh}}]}
