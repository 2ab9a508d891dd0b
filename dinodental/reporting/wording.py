"""Scores in plain words, and what a reader of them must know."""

from collections.abc import Mapping, Sequence
from typing import Any

from dinodental.errors import some
from dinodental.evaluation.cohort import REASONS
from dinodental.evaluation.evaluator import ABOUT, FALSE_PER_IMAGE, FOLDS, INTERVALS, SUBGROUPS, Scores
from dinodental.reporting import tables
from dinodental.structures.task_names import CLASSIFY
from dinodental.teeth.odontogram import tooth_labels

CASES = {"by_tooth": "teeth", "by_patient": "patients", "images": "images"}
LEARNT_NOTHING = "This model has learnt nothing that these images can show: it does no better than chance on any class."


def _share(scores: Scores, group: str, key: str) -> str:
    span = scores[INTERVALS][group][key]
    return f"{scores[group][key]:.0f}%" + (f", interval {span[0]:.0f} to {span[1]:.0f}" if span else "")


def _of_class(scores: Scores, name: str) -> str:
    about, sentences = scores[ABOUT], []
    if lesions := scores.get("lesions"):
        total, sensitivity = about["labelled"][name], f"sensitivity-{name}"
        sentences.append(
            f"found {lesions[sensitivity] * total / 100:.0f} of the {total} labelled "
            f"({_share(scores, 'lesions', sensitivity)}), "
            f"with {lesions[f'{FALSE_PER_IMAGE}-{name}']:.2f} false findings an image."
        )
    is_tooth = "lesions" in scores and tooth_labels([name])
    for group in () if is_tooth else CASES:
        if f"TP-{name}" in scores.get(group, {}) and (group != "by_patient" or about["unit"] == "patient"):
            tp, fp, fn, tn = (scores[group][f"{count}-{name}"] for count in ("TP", "FP", "FN", "TN"))
            share = "" if sentences else f" ({_share(scores, group, f'sensitivity-{name}')})"
            sound = f", and {fp} of the {fp + tn} without" if fp + tn else ""
            start = "It flagged" if sentences else "flagged"
            sentences.append(f"{start} {tp} of the {tp + fn} {CASES[group]} with it{share}{sound}.")
            break
    return f"{name}: {' '.join(sentences)}"


def summary(scores: Scores) -> list[str]:
    """A line or two a class, the lesions before the teeth; of many classes, one for all."""
    names = [name for name, count in scores[ABOUT].get("labelled", {}).items() if count]
    if scores[ABOUT]["task"] == CLASSIFY:
        right = scores["classification"]["accuracy"] * scores[ABOUT]["images"] / 100
        share = _share(scores, "classification", "accuracy")
        return [f"It gave {right:.0f} of the {scores[ABOUT]['images']} images the right class ({share})."]
    if len(names) <= tables.MAX_CLASSES:
        return [_of_class(scores, name) for name in sorted(names, key=lambda name: bool(tooth_labels([name])))]
    group = "lesions" if "lesions" in scores else "images"
    line = f"Over the {len(names)} classes, its mean sensitivity was {_share(scores, group, 'sensitivity')}."
    if group == "lesions":
        line += f" It made {scores[group][FALSE_PER_IMAGE]:.2f} false findings an image."
    return [line]


def teeth_note(teeth: Mapping[str, Any]) -> str:
    """Where the teeth came from, and what became of the lesions on none."""
    sources = {"are the labels' own": teeth["labelled"], "were found by the model for teeth": teeth["found"]}
    note = " and ".join(f"{count} teeth {source}" for source, count in sources.items() if count) + "."
    if teeth["images_without"]:
        note += f" {teeth['images_without']} images have none."
    astray = [
        f"{sum(own.values())} {side} ({some((f'{name} {count}' for name, count in own.items() if count), 6)})"
        for side, own in teeth["on_no_tooth"].items()
        if any(own.values())
    ]
    if not astray:
        return f"{note} Every lesion lies on a tooth."
    return f"{note} Lesions on no tooth are left out here, and count in the other tables: {' and '.join(astray)}."


def cautions(about: Mapping[str, Any]) -> list[str]:
    notes = [f"Left out: {tables.counted_as(n, 'image')}, as {REASONS[why]}." for why, n in about["left_out"].items()]
    if about.get("unlearnt") and not about["learnt_nothing"]:
        notes.append(f"It does no better than chance on {some(about['unlearnt'], 6)}.")
    if count := len(about["trained_on"]):
        start = "These are scores on training images" if about["training_split"] else "The leaks are kept"
        notes.append(f"{start}: training saw {count} of these images or their patients, which flatters the scores.")
    if about["unfamiliar"]:
        notes.append(
            f"{len(about['unfamiliar'])} of these images are unfamiliar: unlike those that the model learnt from. "
            "They are scored like the others."
        )
    if about["blind"]:
        notes.append(
            "This file is from an earlier release, and lacks the list of its training images. Export it again."
        )
    if about["optimistic"]:
        notes.append(f"Optimistic: these images also chose {' and '.join(about['optimistic'])}.")
    for column, own in about.get("by", {}).items():
        if own["without"]:
            notes.append(f"{len(own['without'])} images have no {column}, and are in none of its subgroups.")
    if about["few"]:
        notes.append(f"* Too few instances or {about['unit']}s for a reliable score.")
    return notes


def resampling(about: Mapping[str, Any]) -> str:
    known = "" if about["unit"] == "patient" else ", as patients are unknown (see --patient and --metadata)"
    units = tables.counted_as(about["units"], about["unit"])
    return f"95% intervals from {about['resamples']:,} resamples of {units}{known}"


def grid_text(grid: tables.Grid, with_notes: Sequence[str] | None = None) -> str:
    """For the terminal. ``with_notes`` are the columns that show their intervals; by default all do."""
    columns = tables.columns(grid)

    def text(row: Mapping[str, tables.Entry], column: str) -> str:
        entry = row.get(column, tables.Entry(""))
        return str(entry) if with_notes is None or column in with_notes else entry.text

    return tables.aligned([(name, {column: text(row, column) for column in columns}) for name, row in grid.items()])


def score_text(scores: Scores, headline: Sequence[tuple[str, str]]) -> str:
    """For the terminal, with intervals in the columns of the ``headline``."""
    about, grids = scores[ABOUT], tables.grids(scores)
    leading = [
        column
        for column, cell in tables.sections(scores)[tables.MAIN][tables.OVERALL].items()
        if (cell.group, cell.key) in headline
    ]
    lines = [grid_text(grids[tables.MAIN], leading)]
    if "teeth" in grids:
        lines += ["Teeth found under the right number:", grid_text(grids["teeth"], [])]
    if "by_tooth" in grids:
        lines += [
            "Tooth by tooth:",
            grid_text(grids["by_tooth"], ["sensitivity", "specificity"]),
            teeth_note(about["teeth"]),
        ]
    if FOLDS in scores:
        lines += ["Fold by fold:", grid_text(tables.fold_grid(scores, headline), ["pooled"])]
    for column in scores.get(SUBGROUPS, {}):
        for name, grid in tables.subgroup_grids(scores, column, headline).items():
            lines += [f"By {column}, {name}:", grid_text(grid)]
    lines.append(f"In brackets: {resampling(about)}.")
    if about["thresholds"] and about["task"] != CLASSIFY:
        lines.append(f"At thresholds chosen {about['thresholds']}:")
    return "\n".join([*lines, *summary(scores), *cautions(about)])
