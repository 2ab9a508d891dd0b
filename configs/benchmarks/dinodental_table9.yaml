title: "DinoDental, Table 9: input size, for semantic segmentation"
config: dinodental
task: semantic
scores: [sem_seg.mIoU, sem_seg.mDice]
set: {SPLIT.METHOD: random}
seeds: [0]
tuning: frozen
plot: true
data:
  Periodontitis: {data: multicenter_periodontitis, set: {SPLIT.WITHIN_TRAIN: true}}
  Impacted: {data: multicenter_impacted, set: {SPLIT.WITHIN_TRAIN: true}}
models:
  DINOv3-S: dinov3-s
  DINOv3-B: dinov3-b
  DINOv3-L: dinov3-l
sizes:
  512: {size: 1024x512, set: {INPUT.CROP.SIZE: [512, 512]}}
  768: {size: 1536x768, set: {INPUT.CROP.SIZE: [768, 768]}}
  1024: {size: 2048x1024, set: {INPUT.CROP.SIZE: [1024, 1024]}}
  1280: {size: 2560x1280, set: {INPUT.CROP.SIZE: [1280, 1280]}}
notes:
  - The 80/20 split is our own random one, not the paper's, for Periodontitis, Impacted.
  - The size is that of the crops and of the shorter side.
paper:
  Periodontitis:
    DINOv3-S / 512: [90.84, 95.05]
    DINOv3-S / 768: [91.1, 95.2]
    DINOv3-S / 1024: [95.81, 97.83]
    DINOv3-S / 1280: [95.27, 97.54]
    DINOv3-B / 512: [90.28, 94.72]
    DINOv3-B / 768: [91.5, 95.43]
    DINOv3-B / 1024: [95.88, 97.87]
    DINOv3-B / 1280: [95.53, 97.68]
    DINOv3-L / 512: [90.71, 94.97]
    DINOv3-L / 768: [91.25, 95.29]
    DINOv3-L / 1024: [95.87, 97.86]
    DINOv3-L / 1280: [95.49, 97.66]
  Impacted:
    DINOv3-S / 512: [76.36, 84.63]
    DINOv3-S / 768: [77.26, 85.38]
    DINOv3-S / 1024: [86.66, 92.33]
    DINOv3-S / 1280: [85.3, 91.42]
    DINOv3-B / 512: [75.93, 84.26]
    DINOv3-B / 768: [77.58, 85.65]
    DINOv3-B / 1024: [86.52, 92.24]
    DINOv3-B / 1280: [85.2, 91.35]
    DINOv3-L / 512: [76.05, 84.37]
    DINOv3-L / 768: [77.55, 85.62]
    DINOv3-L / 1024: [87.08, 92.6]
    DINOv3-L / 1280: [85.95, 91.86]
