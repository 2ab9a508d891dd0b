"""Encoders, necks and heads. Importing this package adds them to Detectron2's registries."""

from dinodental.modeling import backbone, classifier, mask_head, rcnn, roi_heads, upernet

__all__ = ["backbone", "classifier", "mask_head", "rcnn", "roi_heads", "upernet"]
