# Ours: neither paper has this pairing.
_BASE_: caries-detr.yaml
MODEL:
  ENCODER:
    NAME: dinov3-b
    TUNING: lora
