_BASE_: instance.yaml
