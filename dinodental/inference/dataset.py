"""Running a model over labelled images, and matching its predictions with their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from detectron2.utils import comm

from dinodental.console import track
from dinodental.data.loading.cache import ImageCache
from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.cohort import Cohort
from dinodental.evaluation.evaluator import Evaluator
from dinodental.images.reading import read_header, read_pixels, resize
from dinodental.inference.model import Model
from dinodental.inference.task import PredictionTask
from dinodental.reporting.examples import example_picture
from dinodental.reporting.overlays import Overlay
from dinodental.run import RunInfo
from dinodental.structures.images import DentalImage
from dinodental.structures.records import Record
from dinodental.threads import ahead


def match_all[M](
    model: Model,
    task: PredictionTask[Any, M],
    records: Sequence[Record],
    classes: Sequence[str],
    shared: bool,
    cache: ImageCache | None = None,
) -> list[M]:
    """``task.match`` for each record. If ``shared``, each device takes its share, and the main one gets them all."""

    def read(record: Record) -> DentalImage:
        if cache and (size := cache.sizes.get(record.path)):
            reduced = cache.read(record.path, lambda: resize(read_pixels(record.path), size))
            return DentalImage(reduced, replace(read_header(record.path), size=record.size))
        return model.read(record.path)

    rank, count = (comm.get_rank(), comm.get_world_size()) if shared else (0, 1)
    share, matches = list(enumerate(records))[rank::count], []
    for (index, record), image in zip(track(share, "Scoring"), ahead(read, records[rank::count]), strict=True):
        matches.append((index, task.match(record, model.predict(image), classes)))
    gathered = [pair for part in comm.gather(matches) for pair in part] if shared else matches
    return [match for _, match in sorted(gathered, key=lambda pair: pair[0])]


def assessment_of[M](
    name: str,
    task: PredictionTask[Any, M],
    matches: Sequence[M],
    classes: list[str],
    cohort: Cohort,
    records: list[Record],
    info: RunInfo | None,
    match_iou: float | None = None,
) -> Assessment:
    def evaluator(own: Sequence[M]) -> Evaluator:
        usual = task.evaluator(own, classes)
        return usual if match_iou is None else usual.matched_at(match_iou)

    def draw(record: Record, match: M, thresholds: Mapping[str, float]) -> tuple[Overlay, Overlay]:
        return task.draw_match(example_picture(record), record, match, classes, thresholds)

    return Assessment(name, task.name, task.headline, classes, cohort, records, matches, evaluator, draw, info)
