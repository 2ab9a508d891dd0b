title: "DinoDental, Table 15: tuning, for classifying photographs"
config: dinodental
task: multilabel
scores: [classification.mAP, classification.F1]
set: {SPLIT.METHOD: random}
seeds: [0]
data:
  DentalAI: {data: dentalai}
  AlphaDent: {data: alphadent}
models:
  DINOv3-S: dinov3-s
  DINOv3-B: dinov3-b
  DINOv3-L: dinov3-l
tunings: {Frozen: frozen, Finetune: finetune, LoRA: lora}
notes:
  - Official splits are scored on val; the paper does not say whether it scored val or test.
paper:
  DentalAI:
    DINOv3-S / Frozen: [76.02, 70.14]
    DINOv3-S / Finetune: [82.52, 76.99]
    DINOv3-S / LoRA: [84.34, 79.16]
    DINOv3-B / Frozen: [74.16, 69.43]
    DINOv3-B / Finetune: [84.49, 77.68]
    DINOv3-B / LoRA: [85.04, 79.7]
    DINOv3-L / Frozen: [74.95, 68.71]
    DINOv3-L / Finetune: [86.81, 83.04]
    DINOv3-L / LoRA: [86.91, 79.53]
  AlphaDent:
    DINOv3-S / Frozen: [58.65, 52.61]
    DINOv3-S / Finetune: [63.18, 54.21]
    DINOv3-S / LoRA: [68.19, 59.15]
    DINOv3-B / Frozen: [58.98, 51.98]
    DINOv3-B / Finetune: [69.65, 59.18]
    DINOv3-B / LoRA: [69.73, 58.21]
    DINOv3-L / Frozen: [53.24, 50.1]
    DINOv3-L / Finetune: [66.16, 56.73]
    DINOv3-L / LoRA: [67.4, 59.02]
