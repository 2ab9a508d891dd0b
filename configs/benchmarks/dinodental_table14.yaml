title: "DinoDental, Table 14: tuning, for classifying radiographs"
config: dinodental
task: multilabel
scores: [classification.mAP, classification.F1]
set: {SPLIT.METHOD: random}
seeds: [0]
data:
  MTMD: {data: mtmd, task: classify, scores: [classification.accuracy, classification.F1]}
  OralXrays-9: {data: oralxrays9}
  ADCD: {data: adcd}
models:
  DINOv3-S: dinov3-s
  DINOv3-B: dinov3-b
  DINOv3-L: dinov3-l
tunings: {Frozen: frozen, Finetune: finetune, LoRA: lora}
notes:
  - The 80/20 split is our own random one, not the paper's, for MTMD.
  - Official splits are scored on val; the paper does not say whether it scored val or test.
paper:
  MTMD:
    DINOv3-S / Frozen: [78.03, 39.98]
    DINOv3-S / Finetune: [88.26, 77.55]
    DINOv3-S / LoRA: [88.64, 78.63]
    DINOv3-B / Frozen: [76.89, 42.19]
    DINOv3-B / Finetune: [89.02, 73.05]
    DINOv3-B / LoRA: [90.15, 79.68]
    DINOv3-L / Frozen: [78.03, 40.43]
    DINOv3-L / Finetune: [91.67, 85.44]
    DINOv3-L / LoRA: [90.53, 80.73]
  OralXrays-9:
    DINOv3-S / Frozen: [78.99, 68.95]
    DINOv3-S / Finetune: [95.08, 85.95]
    DINOv3-S / LoRA: [95.47, 85.45]
    DINOv3-B / Frozen: [79.79, 69.18]
    DINOv3-B / Finetune: [95.5, 85.12]
    DINOv3-B / LoRA: [95.56, 84.51]
    DINOv3-L / Frozen: [80.22, 70.13]
    DINOv3-L / Finetune: [95.47, 85.03]
    DINOv3-L / LoRA: [95.83, 85.82]
  ADCD:
    DINOv3-S / Frozen: [64.84, 52.45]
    DINOv3-S / Finetune: [73.06, 63.69]
    DINOv3-S / LoRA: [70.9, 63.29]
    DINOv3-B / Frozen: [64.86, 54.41]
    DINOv3-B / Finetune: [70.29, 64.43]
    DINOv3-B / LoRA: [74.83, 65.36]
    DINOv3-L / Frozen: [62.83, 55.09]
    DINOv3-L / Finetune: [72.54, 64.16]
    DINOv3-L / LoRA: [72.05, 65.63]
