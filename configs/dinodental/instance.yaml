# DinoDental's Mask R-CNN (section 3.4). The paper gives no weight decay, clipping or augmentation; those are ours.
TASKS: [instance, detect]
INPUT:
  MIN_SIZE_TRAIN: [800]
  MAX_SIZE_TRAIN: 1333
  MIN_SIZE_TEST: 800
  MAX_SIZE_TEST: 1333
SOLVER:
  IMS_PER_BATCH: 4
  EPOCHS: 12
  WARMUP_EPOCHS: 1
  BASE_LR: 3e-4
  LR_SCHEDULER_NAME: WarmupCosineLR
