"""``inspect``: what a set holds, and what is wrong with it."""

from pathlib import Path
from typing import Any

import numpy as np

from dinodental.arguments import takes
from dinodental.arguments.common import InspectArguments
from dinodental.arguments.training import Recipe
from dinodental.data.checks import check
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.opening import DataOptions, open_with_problems
from dinodental.data.splits.grouping import Grouping
from dinodental.reporting.inspection import Inspection, show, write_inspection
from dinodental.runtime.spec import MemberSpec
from dinodental.structures.records import Dataset, Problem
from dinodental.training.label_sizes import Objects
from dinodental.training.plan import make_plan
from dinodental.training.recipes import build_settings
from dinodental.training.task import get_task


def _object_sizes(dataset: Dataset, member: MemberSpec) -> dict[int, list[float]]:
    objects = Objects.of(dataset.records, member)
    return {int(label): objects.sizes[objects.labels == label].tolist() for label in np.unique(objects.labels)}


@takes(InspectArguments)
def inspect(arguments: InspectArguments) -> dict[str, Any]:
    """Prints what the set holds and what is wrong with it, and returns what ``--json`` prints."""
    options = DataOptions.of(arguments, ClassRules.read(arguments.classes, arguments.variant))
    dataset, notes = open_with_problems(arguments.data, options)
    grouping = Grouping.of(dataset.records, arguments.patient)
    plan = make_plan(build_settings(Recipe(config=arguments.config, size=arguments.size), dataset), dataset)
    problems, (member,) = [*dataset.problems, *check(dataset, grouping)], plan.spec.members
    if plan.summary:
        problems += [Problem(Path(dataset.source), "warning", message) for message in plan.summary["warnings"]]
        notes.append(plan.text)
        if arguments.config is None:
            notes.append("That is the default recipe's; --config quick shows the plan for a CPU.")
    inspection = Inspection(
        dataset=dataset,
        grouping=grouping,
        problems=problems,
        plan=plan.summary,
        notes=notes,
        training_size=(member.preprocessing.long_side, member.preprocessing.short_side),
        object_sizes=_object_sizes(dataset, member),
    )
    if arguments.out:
        write_inspection(inspection, get_task(dataset.tasks[0]).draw_labels, Path(arguments.out))
    show(inspection, arguments.as_json, arguments.out)
    return inspection.content
