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
  [56]: [56]
tunings: {Frozen: frozen, Finetune: finetune, LoRA: lora}
notes:
  - The 80/20 split is our own random one, not the paper's, for MTMD.
  - Official splits are scored on val; the paper does not say whether it scored val or test.
paper:
  MTMD:
    [56] / Frozen: [78.03, 39.98]
    [56] / Finetune: [88.26, 77.55]
    [56] / LoRA: [88.64, 78.63]
    [56] / Frozen: [76.89, 42.19]
    [56] / Finetune: [89.02, 73.05]
    [56] / LoRA: [90.15, 79.68]
    [56] / Frozen: [78.03, 40.43]
    [56] / Finetune: [91.67, 85.44]
    [56] / LoRA: [90.53, 80.73]
  OralXrays-9:
    [56] / Frozen: [78.99, 68.95]
    [56] / Finetune: [95.08, 85.95]
    [56] / LoRA: [95.47, 85.45]
    [56] / Frozen: [79.79, 69.18]
    [56] / Finetune: [95.5, 85.12]
    [56] / LoRA: [95.56, 84.51]
    [56] / Frozen: [80.22, 70.13]
    [56] / Finetune: [95.47, 85.03]
    [56] / LoRA: [95.83, 85.82]
  ADCD:
    [56] / Frozen: [64.84, 52.45]
    [56] / Finetune: [73.06, 63.69]
    [56] / LoRA: [70.9, 63.29]
    [56] / Frozen: [64.86, 54.41]
    [56] / Finetune: [70.29, 64.43]
    [56] / LoRA: [74.83, 65.36]
    [56] / Frozen: [62.83, 55.09]
    [56] / Finetune: [72.54, 64.16]
    [56] / LoRA: [72.05, 65.63]
