title: "DinoDental, Table 6: backbones, for classifying photographs"
config: dinodental
task: multilabel
scores: [classification.mAP, classification.F1]
set: {SPLIT.METHOD: random}
seeds: [0]
tuning: finetune
data:
  DentalAI: {data: dentalai}
  AlphaDent: {data: alphadent}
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
  - Official splits are scored on val; the paper does not say whether it scored val or test.
  - The paper does not say which checkpoint of each backbone it used.
paper:
  DentalAI:
    [27]: [79.82, 72.6]
    [42]: [81.11, 74.1]
    [41]: [78.78, 73.83]
    [43]: [80.97, 73.17]
    [59]: [80.25, 74.13]
    [60]: [75.04, 72.7]
    [61]: [77.33, 73.2]
    [18]: [72, 69.28]
    [54]: [78.91, 74.67]
    [3]: [80.25, 74.34]
    [51]: [84.34, 75.7]
    [51]: [88.14, 80.12]
    [51]: [87.35, 80.36]
    [56]: [82.52, 76.99]
    [56]: [84.49, 77.68]
    [56]: [86.81, 83.04]
  AlphaDent:
    [27]: [64.88, 56.84]
    [42]: [64.09, 52.91]
    [41]: [58.09, 47.23]
    [43]: [58.96, 52.61]
    [59]: [58.87, 55.22]
    [60]: [56.91, 50.37]
    [61]: [57.64, 49.55]
    [18]: [58.86, 50.16]
    [54]: [63.44, 54.69]
    [3]: [56.58, 47.02]
    [51]: [67.31, 59.69]
    [51]: [71.4, 60.19]
    [51]: [72.15, 64.84]
    [56]: [63.18, 54.21]
    [56]: [69.65, 59.18]
    [56]: [66.16, 56.73]
