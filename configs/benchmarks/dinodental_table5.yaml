title: "DinoDental, Table 5: backbones, for classifying radiographs"
config: dinodental
task: multilabel
scores: [classification.mAP, classification.F1]
set: {SPLIT.METHOD: random}
seeds: [0]
tuning: finetune
data:
  MTMD: {data: mtmd, task: classify, scores: [classification.accuracy, classification.F1]}
  OralXrays-9: {data: oralxrays9}
  ADCD: {data: adcd}
models:
  [27]: [27]
  [42]: [42]
  [41]: [41]
  [43]: [43]
  [59]: [59]
  [60]: [60]
  [61]: [61]
  [18]: [18]
  [54]: [54]
  [3]: [3]
  [51]: [51]
  [56]: [56]
notes:
  - The 80/20 split is our own random one, not the paper's, for MTMD.
  - Official splits are scored on val; the paper does not say whether it scored val or test.
  - The paper does not say which checkpoint of each backbone it used.
paper:
  MTMD:
    [27]: [90.91, 80.97]
    [42]: [90.91, 81.73]
    [41]: [84.47, 57.83]
    [43]: [89.02, 74.22]
    [59]: [76.14, 39.06]
    [60]: [79.55, 46.34]
    [61]: [79.17, 43.25]
    [18]: [77.65, 48.74]
    [54]: [82.95, 54.55]
    [3]: [82.2, 52.45]
    [51]: [92.05, 82.7]
    [51]: [87.5, 71.79]
    [51]: [85.98, 62.56]
    [56]: [88.26, 77.55]
    [56]: [89.02, 73.05]
    [56]: [91.67, 85.44]
  OralXrays-9:
    [27]: [94.98, 84.6]
    [42]: [94.99, 84.14]
    [41]: [91.99, 79.52]
    [43]: [90.68, 80.3]
    [59]: [91.97, 80.43]
    [60]: [84.81, 75.88]
    [61]: [86.77, 79.48]
    [18]: [84.13, 75.92]
    [54]: [94.09, 83.68]
    [3]: [93.72, 85.07]
    [51]: [94.97, 83.68]
    [51]: [95.27, 84.64]
    [51]: [95.66, 85.85]
    [56]: [95.08, 85.95]
    [56]: [95.49, 85.12]
    [56]: [95.47, 85.03]
  ADCD:
    [27]: [68.71, 61.85]
    [42]: [68.46, 61.15]
    [41]: [64.42, 59.39]
    [43]: [67.05, 59.5]
    [59]: [66.56, 58.02]
    [60]: [63.53, 55.18]
    [61]: [67.58, 59.55]
    [18]: [64.42, 48.85]
    [54]: [68.72, 61.44]
    [3]: [65.77, 60.63]
    [51]: [71.21, 62.72]
    [51]: [70.99, 62.48]
    [51]: [72.47, 63.65]
    [56]: [73.06, 63.69]
    [56]: [70.29, 64.43]
    [56]: [72.54, 64.16]
