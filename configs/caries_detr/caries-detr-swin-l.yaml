_BASE_: caries-detr.yaml
MODEL:
  ENCODER:
    NAME: swin-l
