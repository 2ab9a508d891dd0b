# Only what PyPI cannot give: Detectron2 and the PyTorch it was built against.
# Everything else is declared in pyproject.toml.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch=2.10
  - torchvision=0.25
  - detectron2=0.6
  - pip
