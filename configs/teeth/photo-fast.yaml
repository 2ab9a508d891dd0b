# The shipped `photo.onnx`: a short fine-tuning, with --init, of a fast run on a set whose only class is now Tooth.
_BASE_: ../fast/instance.yaml
TASK: instance
INPUT:
  PLAN: false
  MIN_SIZE_TRAIN: [512]
  MAX_SIZE_TRAIN: 768
  MIN_SIZE_TEST: 512
  MAX_SIZE_TEST: 768
  SCALE_RANGE: [0.6, 1.1]
MODEL:
  ROI_MASK_HEAD:
    MARGIN: 0.0 # the shipped file's boxes are its box head's own
SOLVER:
  MAX_ITER: 600
  WARMUP_ITERS: 30
  BASE_LR: 7e-4
TEST:
  EVAL_PERIOD: 600
