"""``inspect``: what a set holds, and what is wrong with it."""

from pathlib import Path
from typing import Any

import numpy as np
from detectron2.config import CfgNode

from dinodental.arguments import takes
from dinodental.arguments.common import InspectArguments
from dinodental.arguments.training import Recipe
from dinodental.data.checks import check
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.opening import DataOptions, open_with_problems
from dinodental.data.splits.grouping import Grouping
from dinodental.inference.task import Localising
from dinodental.reporting.inspection import Inspection, show, write_inspection
from dinodental.structures.records import Dataset, Problem
from dinodental.training.plan import Objects, make_plan, plan_text
from dinodental.training.recipes import build_config
from dinodental.training.task import get_task


def _object_sizes(dataset: Dataset, cfg: CfgNode) -> dict[int, list[float]]:
    objects = Objects.of(dataset.records, cfg)
    return {int(label): objects.sizes[objects.labels == label].tolist() for label in np.unique(objects.labels)}


@takes(InspectArguments)
def inspect(arguments: InspectArguments) -> dict[str, Any]:
    """Prints what the set holds and what is wrong with it, and returns what ``--json`` prints."""
    options = DataOptions.of(arguments, ClassRules.read(arguments.classes, arguments.variant))
    dataset, notes = open_with_problems(arguments.data, options)
    grouping = Grouping.of(dataset.records, arguments.patient)
    cfg = build_config(Recipe(config=arguments.config, size=arguments.size), dataset, None)
    problems, plan = [*dataset.problems, *check(dataset, grouping)], None
    if isinstance(get_task(cfg.TASK), Localising):
        plan = make_plan(cfg, dataset, {})
        problems += [Problem(Path(dataset.source), "warning", message) for message in plan["warnings"]]
        notes.append(plan_text(plan))
        if arguments.config is None:
            notes.append("That is the default recipe's; --config quick shows the plan for a CPU.")
    inspection = Inspection(
        dataset=dataset,
        grouping=grouping,
        problems=problems,
        plan=plan,
        notes=notes,
        training_size=(cfg.INPUT.MAX_SIZE_TEST, cfg.INPUT.MIN_SIZE_TEST),
        object_sizes=_object_sizes(dataset, cfg),
    )
    if arguments.out:
        write_inspection(inspection, get_task(dataset.tasks[0]).draw_labels, Path(arguments.out))
    show(inspection, arguments.as_json, arguments.out)
    return inspection.content
