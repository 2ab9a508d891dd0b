_BASE_: faster_rcnn.yaml
MODEL:
  META_ARCHITECTURE: RetinaNet
  PYRAMID:
    FINEST_STRIDE: 8
  ANCHOR_GENERATOR:
    SIZES: [[32, 40, 51], [64, 81, 102], [128, 161, 203], [256, 323, 406], [512, 645, 813]]
  RETINANET:
    SMOOTH_L1_LOSS_BETA: 0.0
SOLVER:
  AMP:
    ENABLED: false  # Detectron2's own heads would score in bf16
