# The methods against forgetting, side by side on the BLIP-2 of `cpu`. docs/results.md has the results.
# Each sweep holds the three tries of one method's main setting, on one seed. The report gives each method the try with
# the best validation score, and all three seeds of it where `strategies` has that very setting.
#
#   alcie reproduce methods --set data.path=FOLDER      47 runs of 4 minutes or more on one core
extends: cpu
name: methods
models: {ofa: null}
strategies:                 # Each method at the try that validation chose.
  - none
  - random
  - joint
  - steady_replay           # Its weight was chosen from three as well: see docs/results.md.
  - {method: ewc, arguments: {strength: 500}}
  - {method: lwf, arguments: {strength: 0.3}}
  - {method: derpp, arguments: {strength: 0.1}}
  - {method: agem, replay: {per_domain: 16}}
  - {method: mir, arguments: {candidates: 10}}
  - {method: merge, arguments: {scale: 0.5}}
  - {method: experts, arguments: {start: fresh}}
metrics: [rouge_l, cider]
sweeps:
  ewc:
    seeds: [42]
    values:
      strength_50: {strategies: [{method: ewc, arguments: {strength: 50}}]}
      strength_500: {strategies: [{method: ewc, arguments: {strength: 500}}]}
      strength_5000: {strategies: [{method: ewc, arguments: {strength: 5000}}]}
  lwf:
    seeds: [42]
    values:
      strength_0.3: {strategies: [{method: lwf, arguments: {strength: 0.3}}]}
      strength_1: {strategies: [{method: lwf, arguments: {strength: 1}}]}
      strength_3: {strategies: [{method: lwf, arguments: {strength: 3}}]}
  derpp:
    seeds: [42]
    values:
      strength_0.1: {strategies: [{method: derpp, arguments: {strength: 0.1}}]}
      strength_0.3: {strategies: [{method: derpp, arguments: {strength: 0.3}}]}
      strength_1: {strategies: [{method: derpp, arguments: {strength: 1}}]}
  agem:
    seeds: [42]
    values:
      per_domain_1: {strategies: [{method: agem, replay: {per_domain: 1}}]}
      per_domain_4: {strategies: [{method: agem, replay: {per_domain: 4}}]}
      per_domain_16: {strategies: [{method: agem, replay: {per_domain: 16}}]}
  mir:
    seeds: [42]
    values:
      candidates_10: {strategies: [{method: mir, arguments: {candidates: 10}}]}
      candidates_25: {strategies: [{method: mir, arguments: {candidates: 25}}]}
      candidates_50: {strategies: [{method: mir, arguments: {candidates: 50}}]}
  merge:
    seeds: [42]
    values:
      scale_0.5: {strategies: [{method: merge, arguments: {scale: 0.5}}]}
      scale_0.75: {strategies: [{method: merge, arguments: {scale: 0.75}}]}
      scale_1: {strategies: [{method: merge, arguments: {scale: 1}}]}
  experts:
    seeds: [42]
    values:
      start_nearest: {strategies: [{method: experts, arguments: {start: nearest}}]}
      start_previous: {strategies: [{method: experts, arguments: {start: previous}}]}
      start_fresh: {strategies: [{method: experts, arguments: {start: fresh}}]}
