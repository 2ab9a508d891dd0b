"""``predictions.json``: writing it, and reading it or any other tool's COCO results."""

import json
import math
import shutil
import tempfile
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from dinodental.console import warn
from dinodental.data.formats.coco import image_key, read_categories, whole_number
from dinodental.data.formats.shapes import describe
from dinodental.errors import UserError, some
from dinodental.files import read_json, replacing
from dinodental.outputs.images_file import UNFAMILIAR, with_status
from dinodental.outputs.matching import match_names
from dinodental.structures.measurements import caveat
from dinodental.structures.outlines import bounds, check_reach, empty_mask, parse_box, parse_segmentation, to_rle, xywh
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Category, Dataset, Record, Size
from dinodental.structures.task_names import DETECT, INSTANCE, scored_as

SCORED_KEYS = ("image_id", "file_name", "category_id", "bbox", "segmentation", "score")


class FindingsWriter:
    def __init__(self, folder: Path, classes: Sequence[Category], masks: bool) -> None:
        self.path, self.classes, self.masks = folder / "predictions.json", classes, masks
        self.model: dict[str, object] | None = None  # see ``outputs.provenance``

    def entry(self, name: str, stem: str, size: Size, findings: Findings) -> dict[str, Any]:
        image = {"file_name": name, "width": size[0], "height": size[1]}
        if findings.unfamiliar:
            image["status"] = findings.status
        if findings.spacing:
            image |= {"spacing_mm": [findings.spacing.x, findings.spacing.y], "size_note": caveat(findings.spacing)}
        annotations = []
        for index, (box, score, label) in enumerate(zip(findings.boxes, findings.scores, findings.labels, strict=True)):
            bbox = xywh(box)
            annotation = {"category_id": self.classes[label].id, "bbox": bbox, "area": bbox[2] * bbox[3]}
            annotation |= {"iscrowd": 0, "score": float(score)}
            if findings.masks:
                annotation |= {
                    "segmentation": findings.masks[index],
                    "area": int(coco_mask.area(findings.masks[index])),
                }
            annotations.append(annotation | findings.millimetres(index))
        return {"image": image, "annotations": annotations}

    def write(self, entries: Iterable[dict[str, Any]]) -> None:
        """The findings wait in a temporary file, so that memory does not grow with them."""
        images: list[dict[str, Any]] = []
        count = 0
        with replacing(self.path) as temporary, tempfile.TemporaryFile(dir=self.path.parent) as annotations:
            for entry in entries:
                images.append({"id": len(images) + 1, **entry["image"]})
                for annotation in entry["annotations"]:
                    count += 1
                    text = json.dumps({"id": count, "image_id": len(images), **annotation}, allow_nan=False)
                    annotations.write((text if count == 1 else f", {text}").encode())
            head = {
                "info": {"task": INSTANCE if self.masks else DETECT} | ({"model": self.model} if self.model else {}),
                "images": images,
                "categories": [{"id": category.id, "name": category.name} for category in self.classes],
                "annotations": [],
            }
            with temporary.open("wb") as file:
                file.write(json.dumps(head).removesuffix("]}").encode())
                annotations.seek(0)
                shutil.copyfileobj(annotations, file)
                file.write(b"]}\n")


def _compact(sizes: dict[str, Any], entry: dict[str, Any]) -> dict[str, Any]:
    """A file may hold a million findings, so each keeps only what is scored, and their masks share the ``sizes``."""
    if "counts" in entry and "size" in entry:
        entry["size"] = sizes.setdefault(repr(entry["size"]), entry["size"])
    if not ("score" in entry and "image_id" in entry):
        return entry
    with suppress(KeyError, TypeError, OverflowError):  # a malformed box is reported with its row
        entry["bbox"] = array("d", entry["bbox"])
    return {key: entry[key] for key in SCORED_KEYS if key in entry}


class FindingsFile:
    """A COCO file with scores, matched by file and class name; or a plain results list, matched by the labels' ids."""

    def __init__(self, path: Path) -> None:
        content = read_json(path, partial(_compact, {}))
        self.path = path
        self.entries: Any = content.get("annotations") if isinstance(content, dict) else content
        if not isinstance(self.entries, list) or not all(isinstance(entry, dict) for entry in self.entries):
            raise UserError(f"{path}: is neither a COCO file nor a list of COCO results.")
        info = content.get("info") if isinstance(content, dict) else None
        self.info: dict[str, Any] = info if isinstance(info, dict) else {}
        self.images: dict[str, dict[str, Any]] | None = None
        self.classes: list[Category] | None = None  # None: those of the labels
        if isinstance(content, dict):
            self.classes = read_categories(content, path)
            try:
                self.images = {
                    str(image["file_name"]): {**image, "id": image_key(image["id"])} for image in content["images"]
                }
            except (KeyError, TypeError) as error:
                raise UserError(
                    f"{path}: its `images` are not COCO's list of ids and names ({describe(error)})."
                ) from None
            if not len(content["images"]) == len({image["id"] for image in self.images.values()}):
                raise UserError(f"{path}: lists a file name or an image id twice, so its findings cannot be placed.")
        # With no finding at all, only the file's own word can tell that it has no masks.
        boxes_only = self.info.get("task") == DETECT
        outlined = any(entry.get("segmentation") for entry in self.entries) if self.entries else not boxes_only
        self.tasks: tuple[str, ...] = scored_as(INSTANCE if outlined else DETECT)

    def _image_ids(self, records: Sequence[Record], dataset: Dataset) -> dict[Path, int | str]:
        if self.images is None:
            ids = {record.path: record.image_id for record in records if record.image_id is not None}
            if len(set(ids.values())) < len(records):
                raise UserError(
                    f"{self.path}: a plain results list needs COCO labels with an id of its own for each image. "
                    "Give a COCO file with `images` and `categories` instead."
                )
            if strays := {image_key(entry.get("image_id")) for entry in self.entries} - set(ids.values()):
                raise UserError(f"{self.path}: has image ids that the labels lack ({some(strays)}). Check --split.")
            return ids
        names = match_names(self.images, records, dataset.records, self.path)
        for record in records:
            image = self.images.get(names.get(record.path, ""), {})
            if (image.get("width", record.size[0]), image.get("height", record.size[1])) != record.size:
                raise UserError(f"{self.path}: gives {record.name} another size than it has. Predict on the originals.")
        return {path: self.images[name]["id"] for path, name in names.items()}

    def read(self, records: Sequence[Record], dataset: Dataset, labels: dict[int, int | None]) -> list[Findings]:
        """Findings for each record. ``labels`` gives the class in ``dataset`` of each id, or None to drop it."""
        ids, messages = (
            self._image_ids(records, dataset),
            with_status(self.path.parent, UNFAMILIAR, records, dataset.records),
        )
        if missing := [record.name for record in records if record.path not in ids and record.path not in messages]:
            warn(
                f"{self.path}: lacks {len(missing)} of the images, which count as having no findings: {some(missing)}."
            )
        sizes = {ids[record.path]: record.size for record in records if record.path in ids}
        declared = {image["id"] for image in (self.images or {}).values()}
        rows: dict[int | str | None, list[tuple]] = {}
        for row, entry in enumerate(self.entries, 1):
            try:
                key, category = image_key(entry["image_id"]), whole_number(entry["category_id"])
                if category not in labels:
                    raise ValueError(f"class {category} is not declared; the ids are {some(labels, 10)}")
                if self.images is not None and key not in declared:
                    raise ValueError(f"its image id {key} is not among the file's `images`")
                if key in sizes and labels[category] is not None:
                    rows.setdefault(key, []).append((*self._parse(entry, sizes[key]), labels[category]))
            except (KeyError, TypeError, ValueError) as error:
                raise UserError(f"{self.path}: finding {row}: {describe(error)}.") from None
        findings = []
        for record in records:
            ranked = sorted(rows.get(ids.get(record.path), []), key=lambda row: -row[0])
            scores, boxes, masks, classes = zip(*ranked, strict=True) if ranked else ((), (), (), ())
            arrays = np.reshape(boxes, (-1, 4)), np.array(scores, float), np.array(classes, int)
            outlines = list(masks) if INSTANCE in self.tasks else None
            findings.append(Findings(dataset.names, *arrays, outlines, message=messages.get(record.path, "")))
        return findings

    def _parse(self, entry: dict[str, Any], size: Size) -> tuple:
        outline = parse_segmentation(entry.get("segmentation"), size)
        check_reach(outline, size)
        if isinstance(outline, list):
            outline = [points for points in outline if len(points) >= 3]
        mask = to_rle(outline, size) if outline else empty_mask(size)
        box = parse_box(entry["bbox"]) if entry.get("bbox") or not outline else bounds(mask)
        if not all(map(math.isfinite, (*box, float(entry["score"])))):
            raise ValueError("its box or score is not a finite number")
        return float(entry["score"]), box, mask
