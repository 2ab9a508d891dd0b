"""The tasks' names, and which tasks each kind of label or prediction serves.

They stand here, and not in ``tasks/``, because the readers of labels and of predictions lie below that package.
"""

DETECT, INSTANCE, SEMANTIC, CLASSIFY, MULTILABEL = "detect", "instance", "semantic", "classify", "multilabel"
PRETRAIN = "pretrain"  # under which a project adds the task of the `pretrain` command, which has no labels

DESCRIPTIONS = {
    DETECT: "object detection",
    INSTANCE: "instance segmentation",
    SEMANTIC: "semantic segmentation",
    CLASSIFY: "single-label classification",
    MULTILABEL: "multi-label classification",
}
IN_WORDS = " or ".join([", ".join([*DESCRIPTIONS][:-1]), [*DESCRIPTIONS][-1]])
LOCALISING = (DETECT, INSTANCE, SEMANTIC)  # those that say where things are

# The tasks that labels of each kind serve, with the default first.
FOR_OUTLINES = (INSTANCE, DETECT, SEMANTIC, MULTILABEL)
FOR_BOXES = (DETECT, INSTANCE, SEMANTIC, MULTILABEL)
FOR_MASKS = (SEMANTIC, INSTANCE, DETECT, MULTILABEL)
FOR_ONE_CLASS = (CLASSIFY, MULTILABEL)


def scored_as(task: str) -> tuple[str, ...]:
    """The tasks that a task's predictions can be scored as. Outlines have boxes too."""
    return (INSTANCE, DETECT) if task == INSTANCE else (task,)
