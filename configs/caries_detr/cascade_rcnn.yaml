_BASE_: faster_rcnn.yaml
MODEL:
  ROI_HEADS:
    NAME: CascadeROIHeads
  ROI_BOX_HEAD:
    CLS_AGNOSTIC_BBOX_REG: true
  RPN:
    POST_NMS_TOPK_TRAIN: 2000
SOLVER:
  AMP:
    ENABLED: false  # Detectron2's own heads would score in bf16
