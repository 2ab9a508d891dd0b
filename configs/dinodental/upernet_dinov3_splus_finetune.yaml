_BASE_: semantic.yaml
MODEL:
  ENCODER:
    NAME: dinov3-s+
    TUNING: finetune
