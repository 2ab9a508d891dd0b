"""The images on which readers differ: the rows of ``disagreements.csv``, and pictures of the worst."""

import numpy as np

from dinodental.evaluation.agreement import Reading
from dinodental.evaluation.majority import unmatched
from dinodental.reporting.examples import Example, draw_marked, example_picture, worst_images
from dinodental.reporting.overlays import Overlay, draw_tags
from dinodental.structures.predictions import Findings


class Disagreements:
    def __init__(self, reading: Reading, overlap: float) -> None:
        self.reading, self.overlap, shared = reading, overlap, reading.shared()
        self.pairs = list(shared)
        # By pair of readers, image and class: the marks that only one of the two made.
        self.counts = np.zeros((len(shared), len(reading.units), len(reading.classes)), int)
        for own, ((a, b), images) in zip(self.counts, shared.items(), strict=True):
            for image in images:
                first, second = reading.readers[a][image], reading.readers[b][image]
                for marks, other in ((first, second), (second, first)):
                    np.add.at(own[image], marks.labels[unmatched(marks, other, overlap)], 1)

    def table(self) -> list[list[str | int | None]]:
        """With its header. A reader's cell is their number of marks, and is empty if they have not read the image."""
        reading, totals = self.reading, self.counts.sum(0)
        rows: list[list[str | int | None]] = [["file", "class", "unmatched", *(f"marks_{n}" for n in reading.readers)]]
        for image, label in sorted(np.argwhere(totals).tolist(), key=lambda cell: -totals[*cell]):
            marks = [
                int((own[image].labels == label).sum()) if image in own else None for own in reading.readers.values()
            ]
            rows.append([reading.records[image].name, reading.classes[label], int(totals[image, label]), *marks])
        return rows

    def _example(self, image: int, labels: list[int]) -> Example:
        """Of the two readers who differ most on these classes."""
        reading, (a, b) = self.reading, self.pairs[self.counts[:, image, labels].sum(1).argmax()]
        picture = example_picture(reading.records[image])

        def draw(name: str, other: str) -> Overlay:
            marks = reading.readers[name][image]
            if marks.boxes is None:
                return draw_tags(picture, marks.labels.tolist(), reading.classes)
            objects = Findings(reading.classes, marks.boxes, np.full(len(marks.labels), np.nan), marks.labels)
            alone = unmatched(marks, reading.readers[other][image], self.overlap)
            return draw_marked(picture, objects, labels, alone, "only here")

        return Example.of(reading.records[image].name, {a: draw(a, b), b: draw(b, a)})

    def examples(self) -> dict[str, list[Example]]:
        """By class, lesions first. Two predictions files can be compared without their images, and then have none."""
        has_file = np.array([record.path.is_file() for record in self.reading.records])
        worst = worst_images(self.counts.sum(0) * has_file[:, None], self.reading.classes)
        return {name: [self._example(image, labels) for image in images] for name, labels, images in worst}
