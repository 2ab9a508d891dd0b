_BASE_: instance.yaml
MODEL:
  ENCODER:
    NAME: dinov3-s
    TUNING: lora
