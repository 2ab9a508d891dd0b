title: "DinoDental, Table 10: input size, for classification"
config: dinodental
task: multilabel
scores: [classification.mAP, classification.F1]
set: {SPLIT.METHOD: random}
seeds: [0]
tuning: frozen
plot: true
data:
  MTMD: {data: mtmd, task: classify, scores: [classification.accuracy, classification.F1]}
  OralXrays-9: {data: oralxrays9}
  ADCD: {data: adcd}
models:
  DINOv3-S: dinov3-s
  DINOv3-B: dinov3-b
  DINOv3-L: dinov3-l
sizes: [224, 512, 768, 1024]
notes:
  - The 80/20 split is our own random one, not the paper's, for MTMD.
  - Official splits are scored on val; the paper does not say whether it scored val or test.
paper:
  MTMD:
    DINOv3-S / 224: [76.14, 38.54]
    DINOv3-S / 512: [78.03, 39.98]
    DINOv3-S / 768: [78.03, 40.34]
    DINOv3-S / 1024: [78.03, 40.21]
    DINOv3-B / 224: [78.03, 42.96]
    DINOv3-B / 512: [79.17, 41.16]
    DINOv3-B / 768: [80.68, 41.95]
    DINOv3-B / 1024: [80.3, 41.72]
    DINOv3-L / 224: [76.52, 39.17]
    DINOv3-L / 512: [78.03, 40.43]
    DINOv3-L / 768: [79.17, 41.35]
    DINOv3-L / 1024: [79.17, 41.03]
  OralXrays-9:
    DINOv3-S / 224: [76.34, 67.86]
    DINOv3-S / 512: [78.99, 68.96]
    DINOv3-S / 768: [78.51, 68.9]
    DINOv3-S / 1024: [77.5, 68.06]
    DINOv3-B / 224: [78.16, 68.4]
    DINOv3-B / 512: [79.79, 69.18]
    DINOv3-B / 768: [79.47, 69.56]
    DINOv3-B / 1024: [78.93, 68.96]
    DINOv3-L / 224: [78.79, 69.08]
    DINOv3-L / 512: [80.22, 70.13]
    DINOv3-L / 768: [80.52, 69.96]
    DINOv3-L / 1024: [79.49, 68.95]
  ADCD:
    DINOv3-S / 224: [62, 51.73]
    DINOv3-S / 512: [64.84, 52.45]
    DINOv3-S / 768: [64.38, 55.54]
    DINOv3-S / 1024: [62.85, 53.59]
    DINOv3-B / 224: [63.51, 53.54]
    DINOv3-B / 512: [64.05, 53.73]
    DINOv3-B / 768: [64.5, 53.33]
    DINOv3-B / 1024: [64.24, 52.98]
    DINOv3-L / 224: [70.38, 54.42]
    DINOv3-L / 512: [62.87, 55.08]
    DINOv3-L / 768: [63.1, 54.45]
    DINOv3-L / 1024: [63.82, 54.67]
