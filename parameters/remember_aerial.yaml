# The comparisons of `remember`, on the aerial photographs and five domains of `aerial`.
# Declared before it was run. Change nothing under `confirmatory`, and add no seed or order to it.
#
#   alcie run remember_aerial --set data.path=FOLDER && alcie report results/remember_aerial      320 runs
extends: remember
name: remember_aerial
data:
  split_by: image             # As the published split is, but that has only 210 test images, and has been used.
  domains:
    nature: [agricultural, beach, chaparral, forest, river]
    housing: [buildings, denseresidential, mediumresidential, mobilehomepark, sparseresidential]
    roads: [freeway, intersection, overpass, parkinglot]
    transport: [airplane, harbor, runway, storagetanks]
    sport: [baseballdiamond, golfcourse, tenniscourt]
memory: {capacity: 200}       # A sixth of the training images.
sweeps:
  capacity:
    values:
      "25": {memory.capacity: 25}
      "50": {memory.capacity: 50}
      "100": {memory.capacity: 100}
      "200": {memory.capacity: 200}
    confirmatory:
      models: [kernel]
      strategies: [uncertainty, diversity, hybrid, typical]
      baseline: random
      seeds: [3001]
      orders: 16
      metric: rouge_l
      margin: 0.01
      alpha: 0.05
