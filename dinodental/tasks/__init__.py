"""One short module a task, which wires together its targets, model, scores and drawing."""

from dinodental.errors import UserError, suggestion
from dinodental.tasks.base import Task
from dinodental.tasks.classification import Classifying
from dinodental.tasks.detection import Detection
from dinodental.tasks.semantic import Semantic

_ALL: list[Task] = [
    Detection(masks=False),
    Detection(masks=True),
    Semantic(),
    Classifying(multilabel=False),
    Classifying(multilabel=True),
]
TASKS = {task.name: task for task in _ALL}
PRETRAIN = "pretrain"  # the name under which a project adds the task of the `pretrain` command


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise UserError(
            f"--task {name}: is not a task.{suggestion(name, TASKS) or f' Choose from {", ".join(TASKS)}.'}"
        )
    return TASKS[name]
