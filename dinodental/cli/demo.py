from pathlib import Path
from typing import Annotated

from typer import Option

from dinodental.errors import require_detectron2


def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="By default runs/demo, then runs/demo-2 and so on.")] = None,
    task: Annotated[str, Option(metavar="T", help="detect, instance, semantic, classify or multilabel.")] = "instance",
) -> None:
    """Draw a small set of mouths, then train, score and predict on it."""
    require_detectron2()
    from dinodental.api.demo import run_demo

    run_demo(out, task)
