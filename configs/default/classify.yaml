# Our recipe for a GPU: the paper's, on DINOv3-B with LoRA, showing images of rare classes more often.
_BASE_: ../dinodental/classify.yaml
INPUT:
  INTENSITY: 0.15
DATALOADER:
  REPEAT_THRESHOLD: 0.5
MODEL:
  ENCODER:
    POOLING: both
SOLVER:
  WARMUP_EPOCHS: 1
  BASE_LR: 3e-4
