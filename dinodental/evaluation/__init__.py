"""Scores. This package works on predictions, and never imports a model."""
