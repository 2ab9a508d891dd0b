_BASE_: semantic.yaml
MODEL:
  ENCODER:
    NAME: dinov3-b
    TUNING: lora
