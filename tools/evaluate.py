#!/usr/bin/env python
"""Scores a run or a predictions file: ``tools/evaluate.py RUN|PREDICTIONS DATA --out DIR``.

This is ``dinodental evaluate``. DATA may be a name in Detectron2's catalog; to use sets of your own from there, copy
this script and register them at its top.
"""

import typer

from dinodental.cli import evaluate

if __name__ == "__main__":
    typer.run(evaluate)
