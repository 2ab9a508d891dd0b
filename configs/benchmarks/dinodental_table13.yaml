title: "DinoDental, Table 13: tuning, for semantic segmentation"
config: dinodental
task: semantic
scores: [sem_seg.mIoU, sem_seg.mDice]
set: {SPLIT.METHOD: random}
seeds: [0]
data:
  Impacted: {data: multicenter_impacted, set: {SPLIT.WITHIN_TRAIN: true}}
  Periodontitis: {data: multicenter_periodontitis, set: {SPLIT.WITHIN_TRAIN: true}}
  Caries: {data: multicenter_caries, set: {SPLIT.WITHIN_TRAIN: true}}
models:
  [56]: [56]
tunings: {Frozen: frozen, Finetune: finetune, LoRA: lora}
notes:
  - The 80/20 split is our own random one, not the paper's, for Impacted, Periodontitis, Caries.
paper:
  Impacted:
    [56] / Frozen: [86.66, 92.33]
    [56] / Finetune: [87.9, 93.14]
    [56] / LoRA: [88.18, 93.32]
    [56] / Frozen: [86.52, 92.24]
    [56] / Finetune: [88.68, 93.63]
    [56] / LoRA: [88.54, 93.54]
    [56] / Frozen: [87.08, 92.6]
    [56] / Finetune: [89.04, 93.86]
    [56] / LoRA: [89, 93.84]
  Periodontitis:
    [56] / Frozen: [95.81, 97.83]
    [56] / Finetune: [96.02, 97.94]
    [56] / LoRA: [96, 97.93]
    [56] / Frozen: [95.88, 97.87]
    [56] / Finetune: [96.22, 98.05]
    [56] / LoRA: [96.14, 98]
    [56] / Frozen: [95.87, 97.86]
    [56] / Finetune: [96.32, 98.1]
    [56] / LoRA: [96.36, 98.12]
  Caries:
    [56] / Frozen: [69.69, 78.45]
    [56] / Finetune: [76.56, 84.8]
    [56] / LoRA: [75.92, 84.25]
    [56] / Frozen: [71.95, 80.67]
    [56] / Finetune: [77.37, 85.47]
    [56] / LoRA: [77.51, 85.59]
    [56] / Frozen: [73.08, 81.73]
    [56] / Finetune: [78.66, 86.52]
    [56] / LoRA: [78.47, 86.36]
