"""Labels that began as a model's proposals. They flatter that model, since they have its boxes and lack its misses."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from dinodental.console import warn
from dinodental.errors import some
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.cases import CaseEvaluator, LesionEvaluator
from dinodental.structures.outlines import box_overlaps
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Proposal, Record

SAME_IOU, SAME_SCORE = 0.9, 0.03  # a model repeats its proposal this closely on a stored copy of the image
UNFAIR_SHARE = 0.05  # of a class's labels
CURE = "Score it on images that were labelled without its proposals in view."


def proposals_in(record: Record) -> Sequence[Proposal]:
    """Those accepted in the app, or all the labels of an unchanged file from ``predict --save-labels``."""
    if record.unreviewed:
        return [Proposal("", annotation.label, annotation.box) for annotation in record.annotations]
    return record.proposals


def _is_repeated(proposal: Proposal, scores: np.ndarray, shown: Findings | None) -> bool:
    """Whether a model says the same of the image. ``scores`` are its highest for each class."""
    if shown is None or proposal.box is None:
        return proposal.score is not None and bool(abs(scores[proposal.label] - proposal.score) <= SAME_SCORE)
    same = (shown.labels == proposal.label) & (box_overlaps(np.array([proposal.box]), shown.boxes)[0] >= SAME_IOU)
    return bool((same & ~(np.abs(shown.scores - (proposal.score or np.nan)) > SAME_SCORE)).any())


def own_proposals(assessment: Assessment, thresholds: np.ndarray) -> dict[str, int]:
    """The classes in which the assessed model's own proposals make up a notable share of the labels, with their number.

    Proposals are its own if they bear its name, or if it repeats most of them: it may have been renamed or exported.
    """
    evaluator, records = assessment.evaluator, assessment.records
    proposals = [(image, proposal) for image, record in enumerate(records) for proposal in proposals_in(record)]
    if not proposals or not isinstance(evaluator, CaseEvaluator):
        return {}
    scores = evaluator.cases(thresholds).scores
    outcomes = evaluator.outcomes(thresholds) if isinstance(evaluator, LesionEvaluator) else None
    repeats: dict[str, list[bool]] = {}
    for image, proposal in proposals:
        shown = outcomes[image].shown if outcomes else None
        repeats.setdefault(proposal.model, []).append(_is_repeated(proposal, scores[image], shown))
    own = {assessment.name, *(model for model, repeated in repeats.items() if np.mean(repeated) > 0.5)}
    counts, totals = Counter(p.label for _, p in proposals if p.model in own), evaluator.counts.sum(0)
    return {assessment.classes[c]: count for c, count in sorted(counts.items()) if count >= UNFAIR_SHARE * totals[c]}


def warn_of_proposals(assessment: Assessment, own: dict[str, int]) -> None:
    """``own`` is the result of ``own_proposals``."""
    if own:
        counts = some((f"{count} {name}" for name, count in own.items()), 6)
        warn(
            f"these scores are unfair: they flatter {assessment.name}, since labels ({counts}) are its own proposals, "
            f"accepted unchanged. {CURE}"
        )
    elif count := sum(len(proposals_in(record)) for record in assessment.records):
        warn(f"{count} labels are a model's proposals, accepted unchanged, which favours models that resemble it.")
