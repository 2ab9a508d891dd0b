"""Fusing a detector's votes into findings. No mask is ever held at the size of the whole image."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from dinodental.runtime.second_look import SecondLook
from dinodental.runtime.spec import ModelSpec
from dinodental.runtime.views import View, Vote
from dinodental.structures.outlines import box_overlaps, encode_patch
from dinodental.structures.predictions import Findings
from dinodental.structures.records import Rle, Size

SAME_FROM = 0.5  # the IoU from which two views' findings are one
ALIKE = 0.3  # the share of a piece's score that another piece of its object has at least
# As an object grows in the whole view, between these shares of a window's side, the windows' weight falls to that.
SMALL_TO_LARGE, LARGE_WEIGHT = (1 / 18, 1 / 4), 0.3
EDGE = 0.01  # of a window: a box this near to a side where the image goes on is cut off


class Found(NamedTuple):
    """Findings in the image's pixels, whose masks are still small squares of probabilities over their boxes."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    masks: np.ndarray  # (N, 0, 0) where there are none


def _sampling(start: float, end: float, cells: int, limit: int) -> tuple[int, np.ndarray]:
    """The first pixel near a box's span, and for it and the following ones the bilinear weight of each mask cell."""
    cell = (end - start) / cells
    first, last = max(0, math.floor(start)), min(limit, math.ceil(end))
    positions = (np.arange(first, last) + 0.5 - start) / cell - 0.5
    return first, (1 - np.abs(positions[:, None] - np.arange(cells))).clip(min=0).astype(np.float32)


def paste_mask(probabilities: np.ndarray, box: Sequence[float], size: Size) -> Rle:
    """Stretches a small square of probabilities over its box, and encodes what is at least one half."""
    x, across = _sampling(box[0], box[2], probabilities.shape[1], size[0])
    y, down = _sampling(box[1], box[3], probabilities.shape[0], size[1])
    # NumPy would wake its threads for this small product, and they would then spin on the network's cores.
    columns = cv2.gemm(across @ probabilities.T.astype(np.float32), down, 1, np.empty(0), 0, flags=cv2.GEMM_2_T)
    return encode_patch((columns >= 0.5).T, x, y, size)


def _found_in(vote: Vote) -> Found:
    view, outputs = vote.view, vote.outputs
    masks = view.turned_back(outputs.get("masks", np.zeros((len(outputs["labels"]), 0, 0), np.float32)))
    return Found(
        view.in_image(outputs["boxes"].astype(float)), outputs["scores"].astype(float), outputs["labels"], masks
    )


def _sees_whole(window: np.ndarray, boxes: np.ndarray, size: Size) -> np.ndarray:
    margin = np.tile(window[2:] - window[:2], 2) * EDGE
    inside = (boxes - window) * [1, 1, -1, -1] > margin
    return (inside | (window == (0, 0, *size))).all(1)


def _agreement(box: np.ndarray, window: np.ndarray, boxes: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """The IoU of a box with each of the others, within what both of their windows show."""
    low, high = np.tile(np.maximum(window[:2], windows[:, :2]), 2), np.tile(np.minimum(window[2:], windows[:, 2:]), 2)
    a, b = box.clip(low, high), boxes.clip(low, high)
    shared = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(min=0).prod(1)
    return shared / ((a[:, 2:] - a[:, :2]).prod(1) + (b[:, 2:] - b[:, :2]).prod(1) - shared).clip(min=1e-9)


def _combined(found: Found, members: np.ndarray) -> Found:
    """Joins the pieces of one object into one finding, whose box goes round them all."""
    boxes, cells = found.boxes[members], found.masks.shape[-1]
    box, mask = np.append(boxes[:, :2].min(0), boxes[:, 2:].max(0)), np.zeros_like(found.masks[0])
    middles = box[:2, None] + (np.arange(cells) + 0.5) / max(cells, 1) * (box[2:] - box[:2])[:, None]
    for piece, own in zip(boxes, found.masks[members], strict=True):
        x, y = np.floor((middles - piece[:2, None]) / (piece[2:] - piece[:2]).clip(min=1e-9)[:, None] * cells).astype(
            int
        )
        mask = np.maximum(mask, np.pad(own, 1)[np.ix_(y.clip(-1, cells) + 1, x.clip(-1, cells) + 1)])
    return Found(box, found.scores[members].mean(), found.labels[members[0]], mask)


def _joined_pieces(found: Found, origin: np.ndarray, windows: np.ndarray, cut: np.ndarray) -> Iterator[Found]:
    """The objects that no view saw whole, from the pieces that agree where their windows overlap."""
    free = cut.copy()
    for leader in np.argsort(-found.scores, kind="stable"):
        if not free[leader]:
            continue
        alike = np.flatnonzero((found.labels == found.labels[leader]) & (found.scores >= ALIKE * found.scores[leader]))
        members, was_seen_whole, free[leader] = [leader], False, False
        for member in members:  # which grows
            agreement = _agreement(
                found.boxes[member], windows[origin[member]], found.boxes[alike], windows[origin[alike]]
            )
            for other in alike[np.argsort(-agreement, kind="stable")[: (agreement >= SAME_FROM).sum()]]:
                was_seen_whole |= not cut[other]
                if free[other] and origin[other] not in origin[members]:
                    members.append(other)
                    free[other] = False
        if not was_seen_whole:
            yield _combined(found, np.array(members))


def _vote_weights(view: View, boxes: np.ndarray) -> np.ndarray:
    """A plan's window outweighs the whole view on what is small there, and gives way to it on what is large."""
    if view.weight == 1:
        return np.ones(len(boxes))
    share = np.sqrt(((boxes[:, 2:] - boxes[:, :2]) / (view.window[2:] - view.window[:2])).prod(1).clip(min=1e-9))
    return np.exp(
        np.interp(np.log(share / np.sqrt(view.weight)), np.log(SMALL_TO_LARGE), np.log([view.weight, LARGE_WEIGHT]))
    )


def _voted(found: Found, origin: np.ndarray, sees: np.ndarray, weights: np.ndarray) -> Iterator[Found]:
    """Findings of one class that several views agree on are averaged. A view that could see one and did not counts
    as a score of 0. ``sees`` and ``weights`` have a row a view and a column a finding."""
    own = origin, np.arange(len(origin))
    free, (x0, y0, x1, y1) = sees[own], found.boxes.T
    for leader in np.argsort(-found.scores * weights[own], kind="stable"):
        if free[leader]:
            touching = (x0 <= x1[leader]) & (x1 >= x0[leader]) & (y0 <= y1[leader]) & (y1 >= y0[leader])
            near = np.flatnonzero(free & touching & (found.labels == found.labels[leader]))
            overlaps = np.where(near == leader, 2, box_overlaps(found.boxes[[leader]], found.boxes[near])[0])
            near = near[np.argsort(-overlaps, kind="stable")[: np.count_nonzero(overlaps >= SAME_FROM)]]
            members = near[np.unique(origin[near], return_index=True)[1]]  # each view's nearest
            free[members] = False
            votes, voters = found.scores[members].clip(min=1e-9) * weights[origin[members], leader], weights[:, leader]
            box, mask = (np.tensordot(votes / votes.sum(), part[members], 1) for part in (found.boxes, found.masks))
            total = max(voters[sees[:, leader]].sum(), voters[origin[members]].sum())
            yield Found(box, votes.sum() / total, found.labels[leader], mask)


def _with_cells(masks: np.ndarray, cells: int) -> np.ndarray:
    nearest = ((np.arange(cells) + 0.5) * masks.shape[-1] / max(cells, 1)).astype(int)
    return masks if masks.shape[-1] == cells else masks[:, nearest][:, :, nearest]


def merge(votes: Sequence[Vote], size: Size) -> Found:
    """Joins the views' findings. One that a window's edge cuts is dropped where a whole view can see it instead."""
    parts, views = list(map(_found_in, votes)), [vote.view for vote in votes]
    windows = np.array([view.window for view in views])
    if len(parts) == 1:
        return parts[0]
    cells = max(part.masks.shape[-1] for part in parts)  # an ensemble's members may differ
    parts = [part._replace(masks=_with_cells(part.masks, cells)) for part in parts]
    found = Found(*(np.concatenate(field) for field in zip(*parts, strict=True)))
    origin = np.repeat(np.arange(len(parts)), [len(part.scores) for part in parts])
    sees = np.array([_sees_whole(window, found.boxes, size) for window in windows])
    merged = list(_voted(found, origin, sees, np.array([_vote_weights(view, found.boxes) for view in views])))
    if not (windows == (0, 0, *size)).all(1).any():
        merged += _joined_pieces(found, origin, windows, cut=~sees[origin, np.arange(len(origin))])
    return Found(*map(np.array, zip(*merged, strict=True))) if merged else Found(*(field[:0] for field in found))


def _soft_nms(found: Findings, lesions: Sequence[int]) -> Findings:
    """Soft NMS (Bodla et al., 2017) in one pass, on findings with the best first: a lesion's score falls by its IoU
    with a better one of its class. Its outline is vague, so it often gets two boxes that NMS takes for two objects."""
    rivals = (found.labels[:, None] == found.labels) & np.isin(found.labels, lesions)
    overlaps = np.triu(box_overlaps(found.boxes, found.boxes) * rivals, 1)
    scores = found.scores * (1 - overlaps.max(0, initial=0))
    return replace(found, scores=scores).take(np.argsort(-scores, kind="stable"))


def fuse_findings(votes: Sequence[Vote], size: Size, spec: ModelSpec, second_look: SecondLook | None) -> Findings:
    """Merges the votes, takes the second look, keeps the surest, pastes their masks, and applies soft NMS."""
    found = merge(votes, size)
    if second_look:
        boxes, scores, masks = second_look.at_findings(found.boxes.clip(0, size * 2), *found[1:])
        found = Found(boxes, scores, found.labels, masks)
    boxes = found.boxes.clip(0, size * 2).round(2)
    order = np.argsort(-found.scores, kind="stable")
    kept = order[(boxes[order, 2:] > boxes[order, :2]).all(1)][: spec.most_findings]
    rles = [paste_mask(found.masks[i], boxes[i], size) for i in kept] if "masks" in votes[0].outputs else None
    findings = Findings(list(spec.classes), boxes[kept], found.scores[kept], found.labels[kept], rles)
    lesions = spec.labels_of(name for member in spec.members if member.plan.zoom for name in member.plan.classes)
    return _soft_nms(findings, lesions) if lesions else findings
