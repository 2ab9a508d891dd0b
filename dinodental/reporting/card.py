"""``model_card.md``: what someone who is handed a run must know. It names no image and no patient."""

from pathlib import Path

from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.evaluator import ABOUT, THRESHOLDS, Scores
from dinodental.files import write_text
from dinodental.reporting import tables, wording
from dinodental.reporting.methods import methods
from dinodental.reporting.pages import markdown
from dinodental.structures.task_names import DESCRIPTIONS

HEADINGS = {tables.MAIN: "Scores", "lesions": "Finding by finding", "by_tooth": "By tooth", "images": "By image"}
LIMITS = (
    "It is a research tool, not a medical device. No finding is a diagnosis, and no lack of one rules disease out.",
    "It has been scored only on the images above. Another camera, X-ray unit, site or age group may do far worse: "
    "score it on labelled images of your own with `dinodental evaluate`.",
    "It learnt from its set's labels, and shares their mistakes.",
    "The licences of the training data and of the pretrained encoder apply to it.",
)


def _table(grid: tables.Grid) -> str:
    columns = tables.columns(grid)
    rows = [[name, *(str(row.get(column, "")) for column in columns)] for name, row in grid.items()]
    lines = (["", *columns], ["---"] * (len(columns) + 1), *rows)
    return "\n".join(f"| {' | '.join(map(markdown, line))} |" for line in lines)


def _list(lines: list[str]) -> str:
    return "\n".join(f"- {markdown(line)}" for line in lines)


def write_card(path: Path, scores: Scores, assessment: Assessment) -> None:
    about, grids = scores[ABOUT], tables.grids(scores)
    thresholds = ", ".join(f"{name} {value:.3g}" for name, value in scores[THRESHOLDS].items())
    parts = [
        f"# Model card: {markdown(about['model'])}",
        markdown(f"A model for {DESCRIPTIONS.get(about['task'], about['task'])} of {', '.join(assessment.classes)}.")
        + " To run it: `dinodental predict RUN IMAGES --out DIR`, where RUN is this folder.",
    ]
    if about["learnt_nothing"]:
        parts.append(f"**{wording.LEARNT_NOTHING}**")
    if thresholds:
        parts.append(markdown(f"Its thresholds are {thresholds}."))
    parts += [
        "## How well it does",
        markdown(f"On {about['images']} images of {about['data']} ({about['split']}):"),
        _list([*wording.summary(scores), *wording.cautions(about)]),
        f"In brackets: {wording.resampling(about)}. `val/report.html` has the rest.",
        *(f"### {heading}\n\n{_table(grids[section])}" for section, heading in HEADINGS.items() if section in grids),
        "## How it was made",
        markdown(methods(assessment, about)),
        "## Limits",
        "\n".join(f"- {limit}" for limit in LIMITS),
    ]
    write_text(path, "\n\n".join(part for part in parts if part) + "\n")
