"""Saying what to mark, and changing the classes. ``web/app/classes.js`` is the other side."""

from dataclasses import replace

from fastapi import APIRouter

from dinodental.reporting.review import PageSettings
from dinodental.server.examining import Examiner
from dinodental.server.loop.models import Models
from dinodental.structures.records import Category
from dinodental.structures.reviews import Checked
from dinodental.teeth.numbers import fdi_numbers, plain_teeth
from dinodental.workspace.classes import WHOLE_IMAGE, Description, Task
from dinodental.workspace.storage import Invalid, Workspace


class NewClasses(Checked):
    task: Task
    names: list[str]


class Renaming(Checked):
    old: str
    new: str
    merge: bool = False  # whether the reader agreed to join two classes


def _tooth_classes(workspace: Workspace, names: list[str]) -> list[str]:
    """Those whose labels are the teeth that a model has found, which belong to them by their names."""
    has_teeth = any(entry["teeth"] for entry in workspace.entries())
    return [names[label] for label in (*fdi_numbers(names), *plain_teeth(names))] if has_teeth else []


def page_settings(examiner: Examiner | None, workspace: Workspace, description: Description) -> PageSettings:
    """The workspace may have classes that the model does not find."""
    if examiner:
        settings = examiner.settings
        others = [name for name in description.names if name not in examiner.description.names]
        return replace(settings, classes=[*settings.classes, *others])
    teeth = _tooth_classes(workspace, description.names)
    return PageSettings(
        task=description.task or "",
        classes=[name for name in description.names if name not in teeth],
        thresholds={},
        has_teeth=bool(teeth),
        numbers=list(fdi_numbers(teeth).values()),
        shapes=description.task not in (None, *WHOLE_IMAGE),
    )


def class_routes(models: Models, workspace: Workspace) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.post("/classes", status_code=204)
    def add(new: NewClasses) -> None:
        is_from_nothing = workspace.description.task is None
        workspace.add_classes(new.task, [Category(name, 0) for name in new.names])
        if is_from_nothing:
            workspace.start_yardstick()

    @router.post("/classes/rename", status_code=204)
    def rename(renaming: Renaming) -> None:
        examiner = models.serving.examiner
        if examiner and renaming.old in examiner.description.names and not models.is_own_in_use():
            raise Invalid(f"{renaming.old} is a class of the model. To change it, start `serve` without the run.")
        if renaming.old in _tooth_classes(workspace, workspace.description.names):
            raise Invalid(f"{renaming.old} keeps its name, by which the teeth are its labels.")
        workspace.rename_class(renaming.old, renaming.new, renaming.merge)
        models.drop_if_unfit()

    return router
