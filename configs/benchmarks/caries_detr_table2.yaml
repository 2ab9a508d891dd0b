title: "Caries-DETR, Table 2: detectors on AlphaDent, with ResNet-50"
task: detect
seeds: [0]
scores:
  - bbox.AP
  - bbox.AP-Abrasion
  - bbox.AP-Filling
  - bbox.AP-Crown
  - bbox.AP-Caries 1 class
  - bbox.AP-Caries 2 class
  - bbox.AP-Caries 3 class
  - bbox.AP-Caries 4 class
  - bbox.AP-Caries 5 class
  - bbox.AP-Caries 6 class
data: {AlphaDent: alphadent}
models:
  Faster R-CNN: {config: caries_detr/faster_rcnn}
  RetinaNet: {config: caries_detr/retinanet}
  Cascade R-CNN: {config: caries_detr/cascade_rcnn}
  DINO: {config: caries_detr/table1_dino}
  Caries-DETR: {config: caries-detr, pretrain: caries-detr}
notes:
  - Pre-training is on your own photos in pretraining-photos, in place of the paper's 30,943.
  - The paper's plain DINO row says 27.2, while its class scores average 26.1.
  - In val, Caries 4 has 4 instances and Caries 6 has 5, and they carry most of the paper's gain.
  - The paper gives its baselines no recipe; ours have Caries-DETR's sizes and schedule.
  - The paper's other detectors are left out, as we do not have them.
paper:
  AlphaDent:
    Faster R-CNN: [22.4, 65.8, 30.1, 60.9, 12.0, 8.9, 2.1, 0.0, 18.1, 2.8]
    RetinaNet: [21.9, 68.6, 33.4, 43.7, 19.0, 6.8, 2.7, 0.0, 20.8, 1.7]
    Cascade R-CNN: [21.7, 62.9, 32.0, 61.0, 12.1, 5.4, 2.3, 0.0, 14.2, 2.1]
    DINO: [27.2, 74.2, 39.7, 66.2, 21.1, 9.1, 1.9, 1.8, 20.3, 0.4]
    Caries-DETR: [29.9, 71.7, 39.4, 76.5, 20.2, 9.4, 4.7, 20.9, 18.8, 7.6]
