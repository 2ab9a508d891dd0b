"""Runs a grid of trainings, and makes its table."""
