title: "DinoDental, Table 11: tuning, on panoramic radiographs"
config: dinodental
task: instance
scores: [bbox.AP, bbox.AP50, segm.AP, segm.AP50]
set: {SPLIT.METHOD: random}
seeds: [0]
data:
  DENTEX: {data: dentex, set: {SPLIT.WITHIN_TRAIN: true}}
  ADCD: {data: adcd}
  CariesXrays: {data: cariesxrays}
  OralXrays-9: {data: oralxrays9}
models:
  DINOv3-S: dinov3-s
  DINOv3-B: dinov3-b
  DINOv3-L: dinov3-l
tunings: {Frozen: frozen, Finetune: finetune, LoRA: lora}
notes:
  - Our masks are rectangles where a set has only boxes (ADCD, CariesXrays, OralXrays-9). The paper does not say how it made its masks there.
  - The 80/20 split is our own random one, not the paper's, for DENTEX, CariesXrays (unless CariesXrays comes with split lists).
  - Official splits are scored on val; the paper does not say whether it scored val or test.
paper:
  DENTEX:
    DINOv3-S / Frozen: [26.3, 45.5, 27.8, 45.2]
    DINOv3-S / Finetune: [30.6, 48.8, 31.3, 48.6]
    DINOv3-S / LoRA: [28, 46.5, 29.2, 46.7]
    DINOv3-B / Frozen: [27.4, 48.6, 30.1, 47.8]
    DINOv3-B / Finetune: [31.8, 51.4, 32.6, 50.8]
    DINOv3-B / LoRA: [30.7, 49.8, 31.4, 49.9]
    DINOv3-L / Frozen: [30.4, 50.8, 32.3, 50.7]
    DINOv3-L / Finetune: [34.4, 54.7, 35.6, 55.3]
    DINOv3-L / LoRA: [35.4, 55.7, 36.4, 55.6]
  ADCD:
    DINOv3-S / Frozen: [16.7, 41.5, 17.2, 42.3]
    DINOv3-S / Finetune: [18.7, 44.5, 18.9, 44.9]
    DINOv3-S / LoRA: [18.1, 44.8, 18.1, 44.7]
    DINOv3-B / Frozen: [17.7, 43.7, 18.1, 44.3]
    DINOv3-B / Finetune: [19.2, 45.1, 19.4, 45.2]
    DINOv3-B / LoRA: [19.7, 45.8, 19.8, 46.3]
    DINOv3-L / Frozen: [18.8, 45.7, 19.3, 46.4]
    DINOv3-L / Finetune: [19, 44.3, 18.8, 43.6]
    DINOv3-L / LoRA: [20.1, 46.4, 19.9, 46.7]
  CariesXrays:
    DINOv3-S / Frozen: [38.8, 75.9, 18.4, 37]
    DINOv3-S / Finetune: [40.8, 77, 18.8, 37.8]
    DINOv3-S / LoRA: [43.6, 80.5, 20.2, 39.5]
    DINOv3-B / Frozen: [38.7, 76.3, 18.1, 37.3]
    DINOv3-B / Finetune: [41.9, 79, 19.7, 38.8]
    DINOv3-B / LoRA: [43.8, 79.9, 20, 38.8]
    DINOv3-L / Frozen: [41.6, 79.9, 19.3, 38.5]
    DINOv3-L / Finetune: [43.3, 78.9, 20.4, 38.7]
    DINOv3-L / LoRA: [43.5, 80.5, 20.2, 39.1]
  OralXrays-9:
    DINOv3-S / Frozen: [61.2, 88.9, 61.7, 89.1]
    DINOv3-S / Finetune: [66.1, 90.3, 66.2, 90.4]
    DINOv3-S / LoRA: [66.7, 90.6, 66.3, 90.8]
    DINOv3-B / Frozen: [61.4, 89, 61.6, 89.2]
    DINOv3-B / Finetune: [65.9, 89.8, 65.7, 89.8]
    DINOv3-B / LoRA: [67, 90.6, 66.7, 90.9]
    DINOv3-L / Frozen: [62.8, 89.6, 62.9, 89.9]
    DINOv3-L / Finetune: [65.8, 89.3, 65.6, 89.4]
    DINOv3-L / LoRA: [67.2, 90.4, 66.9, 90.4]
