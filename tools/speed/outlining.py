#!/usr/bin/env python
"""Measures the app's outlines against a set's own: tools/speed/outlining.py DATA [--class NAME] [--labels 100]

Each label's box is the prompt. It prints the median IoU of the outline, of the inscribed ellipse and of the box,
and the median seconds. The labels are drawn at random from val.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from dinodental.data.formats.opening import DataOptions, open_dataset
from dinodental.images.class_maps import with_objects
from dinodental.images.reading import read_pixels
from dinodental.modeling.outlining import Outliner, load_sam
from dinodental.structures.outlines import ellipse, rasterise, shape_of
from dinodental.structures.records import Annotation


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--class", dest="name")
    parser.add_argument("--labels", type=int, default=100)
    args = parser.parse_args()
    dataset, outliner = open_dataset(args.data, DataOptions()), Outliner(load_sam(), "cpu")
    labels = [(record, own) for record in map(with_objects, dataset.splits["val"]) for own in record.annotations]
    labels = [(record, own) for record, own in labels if args.name in (None, dataset.names[own.label])]
    overlaps, seconds = [], []
    for index in np.random.default_rng(0).permutation(len(labels))[: args.labels]:
        record, label = labels[index]
        image, (low, high) = read_pixels(record.path), np.reshape(label.box, (2, 2))
        began = time.perf_counter()
        outline = outliner(image, label.box)
        seconds.append(time.perf_counter() - began)
        shapes = (
            shape_of(label),
            outline,
            [ellipse((low + high) / 2, (high - low) / 2)],
            shape_of(Annotation(0, label.box)),
        )
        truth, *masks = (rasterise(shape, record.size, record.size) for shape in shapes)
        overlaps.append([(mask & truth).sum() / max(1, (mask | truth).sum()) for mask in masks])
    outline_iou, ellipse_iou, box_iou = np.median(overlaps, 0)
    print(f"{len(overlaps)} labels: outline {outline_iou:.3f}, ellipse {ellipse_iou:.3f}, box {box_iou:.3f}", end="; ")
    print(f"{np.median(seconds):.2f} s, and at most {max(seconds[1:]):.2f}")


if __name__ == "__main__":
    main()
