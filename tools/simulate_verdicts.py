"""Checks the error rates of `compare` and `evaluate` on simulated detectors, whose true quality is known.

    python tools/simulate_verdicts.py [--trials 200] [--patients 40] [--seed 0] [--only verdicts|intervals]

It exits with status 1 if two equally good models get a winner in more than 7% of the comparisons, or if the interval
of a sensitivity at cross-fitted thresholds holds the truth in fewer than 92% of the trials.
"""

import argparse
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import expit

from dinodental.console import recording_warnings, track
from dinodental.data.splits.grouping import Grouping
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.cohort import Cohort
from dinodental.evaluation.detection import DetectionEvaluator
from dinodental.evaluation.evaluator import Headline
from dinodental.evaluation.scores import intervals
from dinodental.evaluation.thresholds import OperatingPoint
from dinodental.reporting.comparison import compared
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Annotation, Record

CLASSES, RATES = ["Caries", "Cavity", "Crack"], np.array([2.0, 0.8, 0.2])  # lesions in an image
PHOTOS, SIDE, FALSE_FINDINGS = 2, 20, 4  # images of a patient; a lesion's pixels; false findings in an image
MAX_WINNERS, MIN_COVERAGE = 0.07, 0.92
AIMS = {"the best F1": 0.0, "a sensitivity of 80%": 0.8}
POPULATION = 4000  # patients, on whom the true sensitivity is measured


@dataclass(frozen=True)
class Image:
    patient: int
    record: Record
    ease: np.ndarray  # of each lesion, for any model. One patient's lesions are alike


def draw_images(rng: np.random.Generator, patients: int) -> list[Image]:
    images = []
    for patient in range(patients):
        burden, ease = rng.gamma(2, 0.5), rng.normal()
        for photo in range(PHOTOS):
            labels = np.repeat(range(len(CLASSES)), rng.poisson(burden * RATES)).tolist()
            lesions = tuple(Annotation(c, (50 * n, 0, 50 * n + SIDE, SIDE)) for n, c in enumerate(labels))
            record = Record(Path(name := f"{patient}_{photo}"), name, (5000, 200), lesions, patient=str(patient))
            images.append(Image(patient, record, ease + rng.normal(size=len(labels))))
    return images


def detect(rng: np.random.Generator, images: list[Image], skill: float = 0.0) -> list[tuple[Record, Findings]]:
    """A model has its own luck with each patient and each lesion, and misses the hardest lesions altogether."""
    luck, pairs = rng.normal(0, 0.5, images[-1].patient + 1), []
    for image in images:
        logits = 1 + skill + image.ease + luck[image.patient] + rng.normal(0, 0.7, len(image.ease))
        seen = [lesion for lesion, logit in zip(image.record.annotations, logits, strict=True) if logit > -2]
        count = rng.poisson(FALSE_FINDINGS)
        boxes = [*(lesion.box for lesion in seen), *((50 * n, 100, 50 * n + SIDE, 100 + SIDE) for n in range(count))]
        jittered = np.reshape(boxes, (-1, 4)) + rng.normal(0, 1.5, (len(boxes), 4))
        scores = expit(np.append(logits[logits > -2], rng.normal(-1, 1, count)))
        labels = np.array([*(lesion.label for lesion in seen), *rng.integers(len(CLASSES), size=count)], int)
        pairs.append((image.record, Findings(CLASSES, jittered, scores, labels).take(np.argsort(-scores))))
    return pairs


def assess(images: list[Image], pairs: list[tuple[Record, Findings]]) -> Assessment:
    """As for a predictions file that has no thresholds."""
    records, groups = [image.record for image in images], {image.record.path: image.patient for image in images}
    patients: dict[Path, str | None] = {record.path: record.patient for record in records}
    grouping = Grouping({}, {path: n for n, path in enumerate(groups)}, groups, patients, [], [], groups)
    return Assessment(
        name="model",
        task="detect",
        headline=Headline([("bbox", "AP")]),
        classes=CLASSES,
        cohort=Cohort("simulated", "val", "the val split", list(groups), grouping, None),
        records=records,
        matches=pairs,
        build_evaluator=lambda own: DetectionEvaluator(own, CLASSES, masks=False),
        draw=lambda *_: (),
        info=None,
    )


def verdicts(rng: np.random.Generator, trials: int, patients: int, skill: float) -> Counter[str]:
    """Of comparisons in which B is better than A by ``skill``."""
    counts: Counter[str] = Counter()
    for _ in track(range(trials), "Comparing"):
        images = draw_images(rng, patients)
        pair = [assess(images, detect(rng, images, own)) for own in (0.0, skill)]
        counts[compared(pair, list(map(OperatingPoint.of, pair)), ("a", "b"))["verdict"]] += 1
    return counts


def coverage(rng: np.random.Generator, trials: int, patients: int) -> dict[str, float]:
    """How often each class's interval holds the sensitivity that the reported thresholds have on new patients."""
    population = DetectionEvaluator(detect(rng, draw_images(rng, POPULATION)), CLASSES, masks=False)
    held: dict[str, list[bool]] = {}
    for _ in track(range(trials), "Evaluating"):
        images = draw_images(rng, patients)
        assessment = assess(images, detect(rng, images))
        evaluator = DetectionEvaluator(assessment.matches, CLASSES, masks=False)
        evaluator.rankings = {}  # AP takes most of the time to resample, and no threshold changes it
        for aim, sensitivity in AIMS.items():
            point = OperatingPoint.cross_fitted(assessment, sensitivity)
            spans = intervals(assessment, point, evaluator)["lesions"]
            for name, ranking, lesions in zip(CLASSES, population.lesions, population.counts.sum(0), strict=True):
                truth = 100 * (ranking.true[0] & (ranking.scores >= point.thresholds[name])).sum() / lesions
                if span := spans[f"sensitivity-{name}"]:
                    held.setdefault(f"{aim}, {name}", []).append(span[0] <= truth <= span[1])
    return {aim: float(np.mean(own)) for aim, own in held.items()}


@recording_warnings()  # so that each is printed once
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for option, default in (("--trials", 200), ("--patients", 40), ("--seed", 0)):
        parser.add_argument(option, type=int, default=default)
    parser.add_argument("--only", choices=("verdicts", "intervals"))
    given = parser.parse_args()
    trials, patients, passed = given.trials, given.patients, True
    if given.only != "intervals":
        rng = np.random.default_rng(given.seed)
        equal = verdicts(rng, trials, patients, skill=0.0)
        claims = 1 - equal["undecided"] / trials
        print(f"Two equally good models: {claims:.1%} of {trials} comparisons claim a difference, {dict(equal)}.")
        print(f"B is truly better: {dict(verdicts(rng, max(1, trials // 10), patients, skill=0.75))}.")
        passed = claims <= MAX_WINNERS
    if given.only != "verdicts":
        for aim, share in (shares := coverage(np.random.default_rng(given.seed), trials, patients)).items():
            print(f"Thresholds for {aim}: the interval holds the truth in {share:.1%} of the trials.")
        passed &= min(shares.values()) >= MIN_COVERAGE
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
