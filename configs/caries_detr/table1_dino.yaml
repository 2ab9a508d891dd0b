_BASE_: caries-detr.yaml
MODEL:
  CARIES_DETR:
    LIPP: false
    TSQI: false
    LDLR: false
    BRANCH_READS_ENCODER: true
