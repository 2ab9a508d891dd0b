# A baseline of the paper's Table 2, under Caries-DETR's input sizes and schedule; the paper gives it no recipe.
_BASE_: caries-detr.yaml
TASKS: [detect]
MODEL:
  META_ARCHITECTURE: RCNN
SOLVER:
  WARMUP_EPOCHS: 1
  CLIP_GRADIENTS:
    CLIP_VALUE: 1.0
