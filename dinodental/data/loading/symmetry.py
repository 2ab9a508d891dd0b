"""Whether a training may mirror and turn its images, by its config and its classes' names."""

from collections.abc import Sequence

from detectron2.config import CfgNode

from dinodental.teeth.laterality import flipped_classes, has_jaw


def flips_every_class(cfg: CfgNode, names: Sequence[str]) -> bool:
    return cfg.INPUT.RANDOM_FLIP == "horizontal" and len(flipped_classes(names)) == len(names)


def turnable_classes(cfg: CfgNode, names: Sequence[str]) -> set[int]:
    """Those that may be shown any way up, as their names tell neither a side nor a jaw. A turn swaps left and right,
    so there are none if flips are off."""
    mirror = flipped_classes(names) if cfg.INPUT.RANDOM_FLIP == "horizontal" else {}
    return {label for label, other in mirror.items() if label == other and not has_jaw(names[label])}
