"""One short module a task, which wires together its targets, model, evaluator, files and drawing.

Importing this package registers them.
"""

from dinodental.tasks.classification import MultiLabel, SingleLabel
from dinodental.tasks.detection import Detection, InstanceSegmentation
from dinodental.tasks.semantic import Semantic
from dinodental.training.task import TASKS

TASKS |= {task.name: task for task in (Detection(), InstanceSegmentation(), Semantic(), SingleLabel(), MultiLabel())}
