# The shipped `panoramic.onnx`, which the run `panoramic` teaches. The data is from one machine, so the exposure and the
# teeth's size and shape vary widely.
_BASE_: ../fast/detect.yaml
TASK: detect
INPUT:
  PLAN: false
  STRETCH: true
  MIN_SIZE_TRAIN: [400, 424, 448, 472]
  MAX_SIZE_TRAIN: 448
  MIN_SIZE_TEST: 448
  MAX_SIZE_TEST: 448
  SCALE_RANGE: [0.8, 1.1]
  INTENSITY: 0.4
  SHADING: 0.25
MODEL:
  RPN:
    PRE_NMS_TOPK_TEST: 300
    POST_NMS_TOPK_TEST: 150
SOLVER:
  MAX_ITER: 3000
TEST:
  EVAL_PERIOD: 3000
  FAMILIAR_MARGIN: 1.5  # so that other machines pass
  DETECTIONS_PER_IMAGE: 100
  FRAME: {ENABLED: true, BOX: [0.14, 0.255, 0.86, 0.79]}  # as in panoramic.yaml
