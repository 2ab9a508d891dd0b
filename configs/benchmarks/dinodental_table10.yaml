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
  [56]: [56]
sizes: [224, 512, 768, 1024]
notes:
  - The 80/20 split is our own random one, not the paper's, for MTMD.
  - Official splits are scored on val; the paper does not say whether it scored val or test.
paper:
  MTMD:
    [56] / 224: [76.14, 38.54]
    [56] / 512: [78.03, 39.98]
    [56] / 768: [78.03, 40.34]
    [56] / 1024: [78.03, 40.21]
    [56] / 224: [78.03, 42.96]
    [56] / 512: [79.17, 41.16]
    [56] / 768: [80.68, 41.95]
    [56] / 1024: [80.3, 41.72]
    [56] / 224: [76.52, 39.17]
    [56] / 512: [78.03, 40.43]
    [56] / 768: [79.17, 41.35]
    [56] / 1024: [79.17, 41.03]
  OralXrays-9:
    [56] / 224: [76.34, 67.86]
    [56] / 512: [78.99, 68.96]
    [56] / 768: [78.51, 68.9]
    [56] / 1024: [77.5, 68.06]
    [56] / 224: [78.16, 68.4]
    [56] / 512: [79.79, 69.18]
    [56] / 768: [79.47, 69.56]
    [56] / 1024: [78.93, 68.96]
    [56] / 224: [78.79, 69.08]
    [56] / 512: [80.22, 70.13]
    [56] / 768: [80.52, 69.96]
    [56] / 1024: [79.49, 68.95]
  ADCD:
    [56] / 224: [62, 51.73]
    [56] / 512: [64.84, 52.45]
    [56] / 768: [64.38, 55.54]
    [56] / 1024: [62.85, 53.59]
    [56] / 224: [63.51, 53.54]
    [56] / 512: [64.05, 53.73]
    [56] / 768: [64.5, 53.33]
    [56] / 1024: [64.24, 52.98]
    [56] / 224: [70.38, 54.42]
    [56] / 512: [62.87, 55.08]
    [56] / 768: [63.1, 54.45]
    [56] / 1024: [63.82, 54.67]
