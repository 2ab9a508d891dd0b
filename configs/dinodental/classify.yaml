# DinoDental's linear classifier (section 3.4).
TASKS: [classify, multilabel]
INPUT:
  STRETCH: true
  MIN_SIZE_TRAIN: [512]
  MAX_SIZE_TRAIN: 512
  MIN_SIZE_TEST: 512
  MAX_SIZE_TEST: 512
SOLVER:
  IMS_PER_BATCH: 16
  EPOCHS: 50
  WARMUP_EPOCHS: 0
  BASE_LR: 1e-4
  LR_SCHEDULER_NAME: WarmupCosineLR
