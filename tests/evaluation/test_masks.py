"""Thresholds for masks."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from dinodental.evaluation import bootstrap
from dinodental.evaluation.masks import GRID, MaskMatch
from dinodental.evaluation.regions import Regions
from dinodental.evaluation.segmentation import SemSegEvaluator
from dinodental.runtime.masks import likeliest_classes
from dinodental.structures.pixel_scores import PixelScores
from dinodental.structures.predictions import Segmentation
from dinodental.structures.records import Annotation, Record


def segmentation(*planes):
    """From the probabilities of the classes."""
    probabilities = np.array([1 - sum(planes), *planes], np.float32)
    mask = probabilities.argmax(0).astype(np.uint8)
    return Segmentation("abc"[: len(planes)], mask, PixelScores.of(probabilities, mask))


@pytest.mark.parametrize("seed", range(5))
def test_regions_on_a_crop_equal_scipys(seed):
    rng = np.random.default_rng(seed)
    mask, plane = ndimage.binary_dilation(rng.random((40, 60)) < 0.01), rng.integers(200, size=(40, 60))
    regions, (numbers, count) = Regions.of(mask), ndimage.label(mask, np.ones((3, 3)))
    expected = [
        (x.start, y.start, x.stop, y.stop, (numbers[y, x] == n).tolist(), plane[numbers == n].max())
        for n, (y, x) in enumerate(ndimage.find_objects(numbers), 1)
    ]
    ours = [
        (*regions.boxes[n], regions.patches()[n].tolist(), regions.peaks(plane)[n]) for n in range(len(regions.boxes))
    ]
    assert count > 3 and sorted(ours) == sorted(expected)


def test_thresholds_of_a_half_paint_the_likeliest_class():
    found = segmentation(*np.moveaxis(np.random.default_rng(0).dirichlet(np.ones(4), (30, 30)), 2, 0)[1:])
    assert found.above(0.5).mask is found.mask and found.above(0.1).above(0.5).mask is found.mask
    assert (found.above(0.4999).mask == found.mask).all() and not found.above(1).mask.any()


def test_a_lesion_lies_on_its_tooth_and_leaves_no_hole_in_it():
    lesion = np.array([[0, 0.01, 0.2, 0.6, 0.9]])
    found = segmentation(lesion, np.array([[0.1, 0.97, 0.79, 0.39, 0.09]]))
    masks = [found.above({"a": threshold, "b": 0.5}).mask[0].tolist() for threshold in (0.15, 0.5, 0.8)]
    assert masks == [[0, 2, 1, 1, 1], [0, 2, 2, 1, 1], [0, 2, 2, 2, 1]]


def test_thresholds_and_froc_by_hand():
    plane = np.zeros((50, 100))
    plane[:20, :20], plane[30:34, :4], plane[30:40, 50:60] = 0.85, 0.07, 0.35  # two lesions, and a false region
    record = Record(Path(), "", (100, 50), (Annotation(0, (0, 0, 20, 20)), Annotation(0, (0, 30, 4, 34))))
    evaluator = SemSegEvaluator([MaskMatch.of(record, segmentation(plane), "a")], "a")
    assert [evaluator.choose_thresholds(share)[0] for share in (0, 0.5, 1)] == [0.5, 0.8, 0.05]
    scores = bootstrap.point_scores(evaluator, np.array([0.05]))
    assert scores["sem_seg"]["Dice-a"] == pytest.approx(100 * 832 / 932)
    lesions = [scores["lesions"][key] for key in ("sensitivity", "false_per_image", "FROC")]
    assert lesions == pytest.approx([100, 1, (3 * 50 + 4 * 100) / 7])
    for step, threshold in enumerate(GRID):
        assert evaluator.sweep[2, 0, 0, step] == evaluator.totals(np.array([threshold])).found[0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_the_sweep_counts_what_each_thresholds_mask_marks_from_a_coarse_output(seed):
    plane = np.random.default_rng(seed).beta(0.1, 1, (10, 20))
    probabilities = np.array([1 - plane, plane], np.float32)
    mask = likeliest_classes(probabilities, (100, 50))
    record = Record(Path(), "", (100, 50), tuple(Annotation(0, (x, 10, x + 5, 15)) for x in range(0, 100, 10)))
    match = MaskMatch.of(record, Segmentation("a", mask, PixelScores.of(probabilities, mask)), "a")
    for swept, threshold in zip(match.sweep(None)[0], GRID, strict=True):
        counts = match.counts([threshold], None)
        _, found, marked, true = counts.regions[0]
        assert swept.tolist() == [counts.confusion[:, 1].sum(), counts.confusion[1, 1], found, marked - true]


def test_with_an_iou_a_region_is_matched_by_its_box():
    mask = np.zeros((50, 100), np.uint8)
    mask[:10, :40] = 1  # four times the lesion
    record = Record(Path(), "", (100, 50), (Annotation(0, (0, 0, 10, 10)),))
    usual = SemSegEvaluator([MaskMatch.of(record, Segmentation("a", mask), "a")], "a")
    evaluators = usual, usual.matched_at(0.25), usual.matched_at(0.3)
    assert [bootstrap.point_scores(one, np.ones(1))["lesions"]["sensitivity"] for one in evaluators] == [100, 100, 0]
    assert usual.choose_thresholds() is None
