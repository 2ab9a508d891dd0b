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
  DINOv3-S: dinov3-s
  DINOv3-B: dinov3-b
  DINOv3-L: dinov3-l
tunings: {Frozen: frozen, Finetune: finetune, LoRA: lora}
notes:
  - The 80/20 split is our own random one, not the paper's, for Impacted, Periodontitis, Caries.
paper:
  Impacted:
    DINOv3-S / Frozen: [86.66, 92.33]
    DINOv3-S / Finetune: [87.9, 93.14]
    DINOv3-S / LoRA: [88.18, 93.32]
    DINOv3-B / Frozen: [86.52, 92.24]
    DINOv3-B / Finetune: [88.68, 93.63]
    DINOv3-B / LoRA: [88.54, 93.54]
    DINOv3-L / Frozen: [87.08, 92.6]
    DINOv3-L / Finetune: [89.04, 93.86]
    DINOv3-L / LoRA: [89, 93.84]
  Periodontitis:
    DINOv3-S / Frozen: [95.81, 97.83]
    DINOv3-S / Finetune: [96.02, 97.94]
    DINOv3-S / LoRA: [96, 97.93]
    DINOv3-B / Frozen: [95.88, 97.87]
    DINOv3-B / Finetune: [96.22, 98.05]
    DINOv3-B / LoRA: [96.14, 98]
    DINOv3-L / Frozen: [95.87, 97.86]
    DINOv3-L / Finetune: [96.32, 98.1]
    DINOv3-L / LoRA: [96.36, 98.12]
  Caries:
    DINOv3-S / Frozen: [69.69, 78.45]
    DINOv3-S / Finetune: [76.56, 84.8]
    DINOv3-S / LoRA: [75.92, 84.25]
    DINOv3-B / Frozen: [71.95, 80.67]
    DINOv3-B / Finetune: [77.37, 85.47]
    DINOv3-B / LoRA: [77.51, 85.59]
    DINOv3-L / Frozen: [73.08, 81.73]
    DINOv3-L / Finetune: [78.66, 86.52]
    DINOv3-L / LoRA: [78.47, 86.36]
