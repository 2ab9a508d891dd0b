"""Findings as a set of YOLO or LabelMe labels, to be corrected and trained on."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dinodental.data.formats import unreviewed
from dinodental.errors import UserError
from dinodental.files import write_json, write_text
from dinodental.images.writing import save_copy
from dinodental.structures.outlines import one_ring, trace
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Size

FORMATS = ("yolo", "labelme")


class LabelWriter:
    """The images are copied upright and without their headers, so that any labelling tool shows them as we did."""

    def __init__(self, folder: Path, format: str, classes: Sequence[str], resume: bool = False) -> None:
        if format not in FORMATS:
            raise UserError(f"--save-labels {format}: should be {' or '.join(FORMATS)}.")
        if folder.exists() and not resume:
            raise UserError(f"{folder}: exists, and may hold your corrections. Move it, or choose another --out.")
        self.folder, self.format, self.classes = folder, format, classes
        self.images = folder / "images" if format == "yolo" else folder

    def add_image(self, stem: str, source: Path, pixels: np.ndarray) -> str:
        """Returns the copy's name."""
        return save_copy(pixels, source.name, self.images, stem).name

    def add(self, stem: str, copy: str, size: Size, findings: Findings) -> None:
        outlines = [trace(mask) for mask in findings.masks] if findings.masks else [[]] * len(findings)
        objects = list(zip(findings.labels.tolist(), findings.boxes.reshape(-1, 2, 2), outlines, strict=True))
        if self.format == "yolo":
            points = [
                one_ring(parts) if parts else np.array([box.mean(0), box[1] - box[0]]) for _, box, parts in objects
            ]
            rows = [" ".join(f"{value:.6f}" for value in (own / size).ravel()) for own in points]
            text = "".join(f"{label} {row}\n" for label, row in zip(findings.labels, rows, strict=True))
            write_text(self.folder / "labels" / f"{stem}.txt", text)
            return
        shapes = [
            {
                "label": self.classes[label],
                "points": part.tolist(),
                "group_id": number if len(parts) > 1 else None,
                "shape_type": "polygon" if parts else "rectangle",
                "flags": {},
            }
            for number, (label, box, parts) in enumerate(objects, 1)
            for part in parts or [box]
        ]
        image = {"imagePath": copy, "imageData": None, "imageWidth": size[0], "imageHeight": size[1]}
        write_json(self.folder / f"{stem}.json", {"version": "5.4.1", "flags": {}, "shapes": shapes, **image}, None)

    def close(self) -> None:
        unreviewed.write_list(self.folder)
        if self.format == "yolo":
            names = json.dumps(list(self.classes), ensure_ascii=False)
            write_text(self.folder / "data.yaml", f"train: images\nnames: {names}\n")
