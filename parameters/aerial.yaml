# UCM-Captions: 2,100 aerial photographs with five captions each, in the published splits and five domains.
# docs/data.md says where to get the data. data.path is the folder with dataset.json.
#
#   alcie run aerial --set data.path=FOLDER --model blip2
#   alcie run aerial --set data.path=FOLDER --model smolvlm --strategy steady_replay --seed 42
name: aerial
data:
  split_by: given           # As published. Captions repeat, so over half of the test's occur in training.
  lowercase: true
  domains:
    nature: [agricultural, beach, chaparral, forest, river]
    housing: [buildings, denseresidential, mediumresidential, mobilehomepark, sparseresidential]
    roads: [freeway, intersection, overpass, parkinglot]
    transport: [airplane, harbor, runway, storagetanks]
    sport: [baseballdiamond, golfcourse, tenniscourt]
models:
  blip2:                    # As in cpu.yaml, but for square images.
    image_size: [126, 126]
    vocabulary: seen
    encoder_layers: 0
    layers: 1
    width: 384
    dropout: 0
    training: {epochs: 6, batch_size: 16, learning_rate: 0.001}
  smolvlm:                  # As in pretrained.yaml. It has not been run on this data.
    kind: hf
    checkpoint: HuggingFaceTB/SmolVLM-256M-Instruct
    prompt: Describe this aerial photograph.
    image_size: 384
    training: {epochs: 3, batch_size: 8, learning_rate: 0.0008}
seeds: [42, 123, 456]
memory: {capacity: 280}     # A sixth of the training data.
replay: {every: 48}
embedder: {kind: small, image_size: [126, 126]}
metrics: [rouge_l, cider, coco_bleu1, coco_bleu2, coco_bleu3, coco_bleu4, coco_rouge_l, coco_cider]
launcher: {threads: 1}
