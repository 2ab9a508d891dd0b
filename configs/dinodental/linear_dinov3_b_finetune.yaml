_BASE_: classify.yaml
MODEL:
  ENCODER:
    NAME: dinov3-b
    TUNING: finetune
