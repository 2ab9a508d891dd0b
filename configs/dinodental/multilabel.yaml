_BASE_: classify.yaml
