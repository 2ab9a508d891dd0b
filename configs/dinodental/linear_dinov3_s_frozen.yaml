_BASE_: classify.yaml
MODEL:
  ENCODER:
    NAME: dinov3-s
    TUNING: frozen
