"""Joins the parts below into what a user does. The commands and ``tools/`` call these same functions."""

from dinodental.api.model import load
from dinodental.api.registering import register_dataset
from dinodental.api.scoring import evaluate
from dinodental.api.training import train

__all__ = ["evaluate", "load", "register_dataset", "train"]
