# The closed-form captioner on aerial photographs, with every row kept. docs/results.md has the results.
#
#   alcie run kernel_aerial --set data.path=FOLDER
extends: aerial
name: kernel_aerial
models:
  blip2: null
  smolvlm: null
  kernel: {tower: timm/vit_base_patch32_clip_224.openai}
strategies:
  - {label: keep_all, selection: random, arguments: {probability: 1}, memory: {capacity: null}}
seeds: [42]
training: {epochs: 1, batch_size: 64}
embedder: {kind: openclip}              # The captioner's tower, so that each image is embedded once.
metrics: [rouge_l, coco_bleu4, coco_rouge_l, coco_cider]
