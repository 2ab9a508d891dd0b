# Every task on two backbones, in minutes on a CPU. It shows that the machinery works, and ranks nothing.
title: Smoke test
config: quick
size: 256
set: {SOLVER.MAX_ITER: 40, SOLVER.WARMUP_ITERS: 5, TEST.EVAL_PERIOD: 40}
data:
  DentalAI, instance: {data: ./dentalai, task: instance}
  DentalAI, detect: {data: ./dentalai, task: detect}
  DentalAI, multilabel: {data: ./dentalai, task: multilabel}
  UFBA teeth, semantic: {data: ufba-masks, task: semantic}
  UFBA third molars, classify: {data: ufba-third-molars, task: classify}
models:
  DINOv2-S with LoRA: dinov2-s
  ResNet-50, fine-tuned: resnet50
notes:
  - Each cell trains for 40 steps at 256 pixels, far too few for its best score.
