"""Why a model may have learnt nothing, and what to try."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dinodental.run import RunInfo

FEW_STEPS, FEW_IMAGES = 200, 30
FALLEN = 0.9  # of the first losses, which the last ones of a training that works lie below
MAX_CAUSES = 3


def likely_causes(info: RunInfo | None, losses: Sequence[float]) -> list[str]:
    """The likeliest first. ``losses`` are the training's, in their order, as far as they are known."""
    if not info or not info.recipe:
        return ["Check that its classes are numbered as the labels' are, and that it was run on these very images."]
    causes, images = [], Counter(image["split"] for image in info.images)["train"]
    if info.base_weights["name"] == "random" and not info.recipe["init"]:
        causes.append("The encoder started from random weights. Take pretrained ones, as with --backbone dinov2-s.")
    if info.steps < FEW_STEPS:
        causes.append(f"Training took only {info.steps} steps. Give it more, with --resume and a higher --epochs.")
    elif len(losses) >= 5:
        first, *_, last = (np.median(part) for part in np.array_split(losses, 5))
        if last > FALLEN * first:
            causes.append(
                f"The loss did not fall ({first:.2f} at the start, {last:.2f} at the end). "
                f"Try a lower learning rate, as with --set SOLVER.BASE_LR={info.recipe['rate'] / 10:g}."
            )
    causes += (
        [f"The plan warned that {warning}" for warning in info.plan_summary["warnings"]] if info.plan_summary else []
    )
    if images < FEW_IMAGES:
        causes.append(f"It had only {images} training images. Label more, or start from a related run with --init.")
    causes.append(
        "The labels may not fit their images, or these images may be of another kind than the training's. "
        "Look at them with `dinodental inspect DATA --out DIR`."
    )
    return causes[:MAX_CAUSES]
