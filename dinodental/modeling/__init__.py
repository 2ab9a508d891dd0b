"""Encoders, necks and heads. Importing this package adds them to Detectron2's registries."""

from dinodental.modeling import backbone, roi_heads

__all__ = ["backbone", "roi_heads"]
