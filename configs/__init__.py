"""The shipped recipes, installed as ``dinodental.configs``."""
