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
  [56]: [56]
tunings: {Frozen: frozen, Finetune: finetune, LoRA: lora}
notes:
  - Official splits are scored on val; the paper does not say whether it scored val or test.
paper:
  DentalAI:
    [56] / Frozen: [76.02, 70.14]
    [56] / Finetune: [82.52, 76.99]
    [56] / LoRA: [84.34, 79.16]
    [56] / Frozen: [74.16, 69.43]
    [56] / Finetune: [84.49, 77.68]
    [56] / LoRA: [85.04, 79.7]
    [56] / Frozen: [74.95, 68.71]
    [56] / Finetune: [86.81, 83.04]
    [56] / LoRA: [86.91, 79.53]
  AlphaDent:
    [56] / Frozen: [58.65, 52.61]
    [56] / Finetune: [63.18, 54.21]
    [56] / LoRA: [68.19, 59.15]
    [56] / Frozen: [58.98, 51.98]
    [56] / Finetune: [69.65, 59.18]
    [56] / LoRA: [69.73, 58.21]
    [56] / Frozen: [53.24, 50.1]
    [56] / Finetune: [66.16, 56.73]
    [56] / LoRA: [67.4, 59.02]
