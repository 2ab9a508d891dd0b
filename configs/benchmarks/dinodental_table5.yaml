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
  ResNet-50: resnet50
  Swin-B: swin-b
  SwinV2-B: swinv2-b
  ConvNeXt-B: convnext-b
  EfficientNet-B4: efficientnet-b4
  DeiT-B: deit-b
  DeiT3-B: deit3-b
  ViT-B: vit-b
  RegNetX-8GF: regnetx-8gf
  BEiT-B: beit-b
  DINOv2-S: dinov2-s
  DINOv2-B: dinov2-b
  DINOv2-L: dinov2-l
  DINOv3-S: dinov3-s
  DINOv3-B: dinov3-b
  DINOv3-L: dinov3-l
notes:
  - The 80/20 split is our own random one, not the paper's, for MTMD.
  - Official splits are scored on val; the paper does not say whether it scored val or test.
  - The paper does not say which checkpoint of each backbone it used.
paper:
  MTMD:
    ResNet-50: [90.91, 80.97]
    Swin-B: [90.91, 81.73]
    SwinV2-B: [84.47, 57.83]
    ConvNeXt-B: [89.02, 74.22]
    EfficientNet-B4: [76.14, 39.06]
    DeiT-B: [79.55, 46.34]
    DeiT3-B: [79.17, 43.25]
    ViT-B: [77.65, 48.74]
    RegNetX-8GF: [82.95, 54.55]
    BEiT-B: [82.2, 52.45]
    DINOv2-S: [92.05, 82.7]
    DINOv2-B: [87.5, 71.79]
    DINOv2-L: [85.98, 62.56]
    DINOv3-S: [88.26, 77.55]
    DINOv3-B: [89.02, 73.05]
    DINOv3-L: [91.67, 85.44]
  OralXrays-9:
    ResNet-50: [94.98, 84.6]
    Swin-B: [94.99, 84.14]
    SwinV2-B: [91.99, 79.52]
    ConvNeXt-B: [90.68, 80.3]
    EfficientNet-B4: [91.97, 80.43]
    DeiT-B: [84.81, 75.88]
    DeiT3-B: [86.77, 79.48]
    ViT-B: [84.13, 75.92]
    RegNetX-8GF: [94.09, 83.68]
    BEiT-B: [93.72, 85.07]
    DINOv2-S: [94.97, 83.68]
    DINOv2-B: [95.27, 84.64]
    DINOv2-L: [95.66, 85.85]
    DINOv3-S: [95.08, 85.95]
    DINOv3-B: [95.49, 85.12]
    DINOv3-L: [95.47, 85.03]
  ADCD:
    ResNet-50: [68.71, 61.85]
    Swin-B: [68.46, 61.15]
    SwinV2-B: [64.42, 59.39]
    ConvNeXt-B: [67.05, 59.5]
    EfficientNet-B4: [66.56, 58.02]
    DeiT-B: [63.53, 55.18]
    DeiT3-B: [67.58, 59.55]
    ViT-B: [64.42, 48.85]
    RegNetX-8GF: [68.72, 61.44]
    BEiT-B: [65.77, 60.63]
    DINOv2-S: [71.21, 62.72]
    DINOv2-B: [70.99, 62.48]
    DINOv2-L: [72.47, 63.65]
    DINOv3-S: [73.06, 63.69]
    DINOv3-B: [70.29, 64.43]
    DINOv3-L: [72.54, 64.16]
