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
  - Official splits are scored on val; the paper does not say whether it scored val or test.
  - The paper does not say which checkpoint of each backbone it used.
paper:
  DentalAI:
    ResNet-50: [79.82, 72.6]
    Swin-B: [81.11, 74.1]
    SwinV2-B: [78.78, 73.83]
    ConvNeXt-B: [80.97, 73.17]
    EfficientNet-B4: [80.25, 74.13]
    DeiT-B: [75.04, 72.7]
    DeiT3-B: [77.33, 73.2]
    ViT-B: [72, 69.28]
    RegNetX-8GF: [78.91, 74.67]
    BEiT-B: [80.25, 74.34]
    DINOv2-S: [84.34, 75.7]
    DINOv2-B: [88.14, 80.12]
    DINOv2-L: [87.35, 80.36]
    DINOv3-S: [82.52, 76.99]
    DINOv3-B: [84.49, 77.68]
    DINOv3-L: [86.81, 83.04]
  AlphaDent:
    ResNet-50: [64.88, 56.84]
    Swin-B: [64.09, 52.91]
    SwinV2-B: [58.09, 47.23]
    ConvNeXt-B: [58.96, 52.61]
    EfficientNet-B4: [58.87, 55.22]
    DeiT-B: [56.91, 50.37]
    DeiT3-B: [57.64, 49.55]
    ViT-B: [58.86, 50.16]
    RegNetX-8GF: [63.44, 54.69]
    BEiT-B: [56.58, 47.02]
    DINOv2-S: [67.31, 59.69]
    DINOv2-B: [71.4, 60.19]
    DINOv2-L: [72.15, 64.84]
    DINOv3-S: [63.18, 54.21]
    DINOv3-B: [69.65, 59.18]
    DINOv3-L: [66.16, 56.73]
