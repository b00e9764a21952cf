# The best three of methods.yaml on aerial photographs, at the settings chosen on products. docs/results.md has the results.
#
#   alcie run methods_aerial --set data.path=FOLDER      7 runs
extends: aerial
name: methods_aerial
models: {smolvlm: null}
strategies:
  - none
  - steady_replay
  - joint
  - experts
  - {label: fresh_experts, method: experts, arguments: {start: fresh}}
  - {method: derpp, arguments: {strength: 0.1}}
  - {method: mir, arguments: {candidates: 10}}
seeds: [42]
