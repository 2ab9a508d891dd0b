"""Small sets and tiny models for the tests."""

import json
from pathlib import Path

import numpy as np
import pydicom
import pytest
import torch
from PIL import Image

import dinodental
from dinodental.api import predicting
from dinodental.config import override, spec_of
from dinodental.data.formats.classes import ClassRules
from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.defaults import default_config
from dinodental.errors import UserError
from dinodental.inference.model import Model
from dinodental.modeling.weight_files import locate
from dinodental.run import RunInfo
from dinodental.runtime.spec import ModelSpec
from dinodental.structures.records import Category
from dinodental.training.task import get_task

REPOSITORY = Path(__file__).parents[1]
TASKS = ("detect", "instance", "semantic", "classify", "multilabel")
TINY_HEADS = {
    "MODEL.PYRAMID.CHANNELS": 16,
    "MODEL.ROI_BOX_HEAD.FC_DIM": 16,
    "MODEL.ROI_MASK_HEAD.CONV_DIM": 8,
    "MODEL.ROI_MASK_HEAD.NUM_CONV": 1,
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 16,
    "MODEL.RPN.POST_NMS_TOPK_TRAIN": 30,
    "MODEL.RPN.POST_NMS_TOPK_TEST": 10,
    "MODEL.SEM_SEG_HEAD.CONVS_DIM": 8,
    "DATALOADER.NUM_WORKERS": 0,
}
TINY_VIT = {"embed_dim": 32, "depth": 2, "num_heads": 2, "init_values": 1.0}
TINY = {**TINY_HEADS, "MODEL.ENCODER.WEIGHTS": "random", "MODEL.ENCODER.ARGS": TINY_VIT, "SOLVER.MAX_ITER": 2}
SMALL = {"HEADS": 2, "FEEDFORWARD": 32, "ENCODER_LAYERS": 1, "DECODER_LAYERS": 2, "QUERIES": 30, "BRANCH_CHANNELS": 8}
DETR = {"MODEL.CARIES_DETR": {**SMALL, "DENOISING_QUERIES": 10}, "MODEL.PYRAMID.DETAIL_CHANNELS": 8}


def train_tiny(data, out, overrides=None, **options):
    options = {"size": 64, "batch": 2, "device": "cpu", **options}
    return dinodental.train(data, out, overrides={**TINY, **(overrides or {})}, **options)


def config(values):
    cfg = default_config()
    override(cfg, values, "test")
    return cfg


def read(path, classes=None, variant=None, **options):
    """Opens a set; ``classes`` is the text of a --classes file."""
    rules = ClassRules.read(write(Path(path).parent / "rules.yaml", classes) if classes else None, variant)
    return open_dataset(path, DataOptions(rules, **options))


def write(path, content):
    """Text, bytes, JSON or an image, in a folder that is made as needed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray | Image.Image):
        (Image.fromarray(content) if isinstance(content, np.ndarray) else content).save(path)
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


def noise(width=100, height=50, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def yolo_set(root, rows, names="[Caries, Tooth]"):
    """A set of 100 x 50 images, one for each text in ``rows``."""
    for number, text in enumerate(rows):
        write(root / f"images/train/{number}.png", noise(seed=number))
        write(root / f"labels/train/{number}.txt", text)
    write(root / "data.yaml", f"train: images/train\nnames: {names}\n")
    return root


def coco_set(root, annotations, categories=((1, "Caries"), (2, "Tooth")), images=2, name="annotations.json"):
    """100 x 50 images with the ids 0, 1 and so on. Annotations get image 0, the first class and id 0 by default."""
    stem = Path(name).stem
    for number in range(images):
        write(root / f"{stem}{number}.png", noise(seed=number + 100 * len(stem)))
    content = {
        "images": [{"id": n, "file_name": f"{stem}{n}.png", "width": 100, "height": 50} for n in range(images)],
        "categories": [c if isinstance(c, dict) else {"id": c[0], "name": c[1]} for c in categories],
    }
    first = content["categories"][0]["id"]
    content["annotations"] = [{"id": 0, "image_id": 0, "category_id": first, **entry} for entry in annotations]
    write(root / name, content)
    return root


def mask_set(root, masks, suffix=".png"):
    for number, mask in enumerate(masks):
        size = mask.size if isinstance(mask, Image.Image) else mask.shape[1::-1]
        write(root / f"images/{number}.png", noise(*size, seed=number))
        write(root / f"masks/{number}{suffix}", mask)
    return root


def refused(match):
    return pytest.raises(UserError, match=match)


def downloaded(repository):
    try:
        return locate(repository)
    except UserError:
        pytest.skip(f"{repository} cannot be downloaded here")


def figures(folder):
    """The content of a scores.json, without the words on what was scored."""
    return {key: value for key, value in json.loads((folder / "scores.json").read_text()).items() if key != "about"}


def voc_file(objects, size=(100, 50)):
    """``objects`` are (name, box) pairs."""
    sides = ("xmin", "ymin", "xmax", "ymax")
    boxes = ["".join(f"<{side}>{value}</{side}>" for side, value in zip(sides, box, strict=True)) for _, box in objects]
    body = "".join(
        f"<object><name>{o[0]}</name><bndbox>{box}</bndbox></object>" for o, box in zip(objects, boxes, strict=True)
    )
    return f"<annotation><size><width>{size[0]}</width><height>{size[1]}</height></size>{body}</annotation>"


def labelme_file(shapes, size=(100, 50), **more):
    """``shapes`` are (label, shape_type, points), and perhaps a dict of other keys."""
    shapes = [{"label": s[0], "shape_type": s[1], "points": s[2], **(s[3] if s[3:] else {})} for s in shapes]
    return {"shapes": shapes, "imageWidth": size[0], "imageHeight": size[1], **more}


def supervisely_file(objects, size=(100, 50)):
    """``objects`` are (title, geometryType, exterior), or dicts."""
    objects = [
        o if isinstance(o, dict) else {"classTitle": o[0], "geometryType": o[1], "points": {"exterior": o[2]}}
        for o in objects
    ]
    return {"size": {"width": size[0], "height": size[1]}, "objects": objects}


def objects_of(dataset, split=None):
    """Each image's (class, box) pairs, by its stem."""
    return {
        record.path.stem: [(dataset.names[a.label], tuple(np.round(a.box, 2).tolist())) for a in record.annotations]
        for record in (dataset.splits[split] if split else dataset.records)
    }


def counts(dataset):
    return {split: len(records) for split, records in dataset.splits.items()}


def write_dicom(path, pixels, photometric="MONOCHROME2", **tags):
    content = pydicom.Dataset()
    content.SOPClassUID = pydicom.uid.DigitalXRayImageStorageForPresentation
    content.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    content.update({"PatientName": "Secret^Jane", **tags})
    path.parent.mkdir(parents=True, exist_ok=True)
    content.save_as(path, enforce_file_format=True)
    return path


def with_orientation(path, stored, orientation):
    exif = Image.Exif()
    exif[0x0112], exif[0x010E] = orientation, "Secret Jane"
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(stored).save(path, exif=exif)
    return path


class Scripted:
    """A detector that `predict` finds under ``name``. In any 384 x 288 image it gives these (box, label, score)."""

    def __init__(self, monkeypatch, name, classes, findings, mask=None):
        cfg = config({"INPUT": {"MIN_SIZE_TEST": 288, "MAX_SIZE_TEST": 384}})
        self.model = model_of(lambda image: self.outputs, "detect" if mask is None else "instance", cfg, classes)
        boxes, labels, scores = (torch.tensor(np.array(part)) for part in zip(*findings, strict=True))
        self.outputs = {"boxes": boxes, "labels": labels, "scores": scores}
        self.outputs |= {} if mask is None else {"masks": mask.expand(len(boxes), -1, -1)}
        other = predicting.load_model
        monkeypatch.setattr(predicting, "load_model", lambda run, *a: self.model if run == name else other(run, *a))


def model_of(function, task, cfg, classes, thresholds=None):
    """A model whose network is a function from a (3, H, W) tensor to a dict of tensors."""

    def backend(image):
        outputs = function(torch.from_numpy(image.copy()).permute(2, 0, 1))
        return {name: np.asarray(value) for name, value in outputs.items()}

    spec = spec_of(cfg, list(map(Category, classes, range(len(classes)))))
    spec = spec.model_copy(update={"task": task, "thresholds": thresholds or {}})
    return Model(get_task(task), RunInfo(spec), [backend])


def ensemble_of(*models):
    spec = ModelSpec.ensemble([model.spec for model in models])
    return Model(models[0].definition, RunInfo(spec), [model.backends[0] for model in models])
