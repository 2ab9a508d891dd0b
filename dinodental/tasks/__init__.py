"""One short module a task, which wires together its targets, model, scores and drawing."""

from dinodental.errors import UserError, suggestion
from dinodental.tasks.base import Task
from dinodental.tasks.detection import Detection

TASKS: dict[str, Task] = {task.name: task for task in (Detection(masks=False), Detection(masks=True))}


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise UserError(
            f"--task {name}: is not a task.{suggestion(name, TASKS) or f' Choose from {", ".join(TASKS)}.'}"
        )
    return TASKS[name]
