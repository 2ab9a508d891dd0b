title: "DinoDental, Table 12: tuning, on intraoral photographs"
config: dinodental
task: instance
scores: [bbox.AP, bbox.AP50, segm.AP, segm.AP50]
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
    DINOv3-S / Frozen: [28.4, 46.8, 29.6, 46.2]
    DINOv3-S / Finetune: [33.9, 53.7, 33.6, 51.5]
    DINOv3-S / LoRA: [33, 52.3, 33.1, 50.7]
    DINOv3-B / Frozen: [28.9, 48.5, 30, 46.9]
    DINOv3-B / Finetune: [35.7, 55.3, 34.5, 51.9]
    DINOv3-B / LoRA: [35, 55.6, 34.5, 53.4]
    DINOv3-L / Frozen: [32.9, 53.3, 33.2, 52]
    DINOv3-L / Finetune: [36.7, 57.8, 35.8, 55.7]
    DINOv3-L / LoRA: [37.2, 56.6, 35.6, 54]
  AlphaDent:
    DINOv3-S / Frozen: [21.5, 40.5, 21.6, 38]
    DINOv3-S / Finetune: [25, 45.7, 24.4, 43]
    DINOv3-S / LoRA: [25.4, 44.6, 24.2, 41.7]
    DINOv3-B / Frozen: [21.9, 40.6, 22.2, 37.9]
    DINOv3-B / Finetune: [25.5, 43.8, 24.6, 42.6]
    DINOv3-B / LoRA: [26, 45.9, 24.9, 42.8]
    DINOv3-L / Frozen: [26.7, 48.1, 26.5, 45.9]
    DINOv3-L / Finetune: [26.5, 47, 25.3, 42.8]
    DINOv3-L / LoRA: [27.5, 48.6, 25.7, 44.6]
