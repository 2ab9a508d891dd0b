# DinoDental's UPerNet (section 3.4). The paper gives no size before the random scale, and no warm-up; those are ours.
TASKS: [semantic]
INPUT:
  MIN_SIZE_TRAIN: [1024]
  MAX_SIZE_TRAIN: 2048
  MIN_SIZE_TEST: 1024
  MAX_SIZE_TEST: 2048
  SCALE_RANGE: [0.5, 2.0]
  INTENSITY: 0.2
  CROP:
    ENABLED: true
    SIZE: [1024, 1024]
SOLVER:
  IMS_PER_BATCH: 4
  MAX_ITER: 20000
  WARMUP_ITERS: 500
  BASE_LR: 3e-4
  LR_SCHEDULER_NAME: WarmupPolyLR
TEST:
  EVAL_PERIOD: 2000
