"""Which images belong together: one patient's, identical files, and one photo saved in several ways."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dinodental.console import track
from dinodental.data.splits.keypoints import SIDE, View, views_of
from dinodental.errors import UserError
from dinodental.files import file_digest
from dinodental.images.reading import read_pixels, size_of
from dinodental.structures.records import Problem, Record
from dinodental.threads import ahead

ROBOFLOW_COPY = re.compile(r"(.+)_(?:jpe?g|png|bmp)\.rf\.", re.IGNORECASE)
THUMBNAIL, WAVES = 48, 12  # a pattern is the 12 x 12 slowest cosine waves of a grey thumbnail
# Faster waves weigh more, since all jaws share the slowest, and pure stripes nothing, since borders make them.
WAVE_WEIGHTS = np.sqrt(np.outer(range(WAVES), range(WAVES))).astype(np.float32)
MIRROR = np.tile(np.float32(-1) ** np.arange(WAVES, dtype=np.float32), WAVES)
ALIKE = 0.95  # the cosine between the patterns of near-duplicates
BLOCK = 512
CHAIN_SHARE = 0.1  # of a set: the largest group that partial copies may make
MOSAIC = 5  # a mosaic and its tiles, for which a small set has room too


class Fingerprint(NamedTuple):
    digest: str  # SHA-256 of the file
    pattern: np.ndarray  # of unit length, or zero for a flat image
    stamp: tuple[int, int]  # its size and time of change

    def perceptual_hash(self, mirrored: bool = False) -> str:
        """The pattern's signs, which a run keeps to know an image again after it was saved anew."""
        return np.packbits((self.pattern * MIRROR if mirrored else self.pattern) > 0).tobytes().hex()


type Fingerprints = Mapping[Path, Fingerprint]


def file_stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def require_unchanged(path: Path, known: Fingerprint) -> None:
    """Refuses an image that is no longer the one that was checked. Usually that costs one ``stat``."""
    try:
        if file_stamp(path) == known.stamp or file_digest(path) == known.digest:
            return
        fault = "has changed since the training began"
    except OSError as error:
        fault = f"can no longer be read ({error.strerror})"
    raise UserError(f"{path}: {fault}. Put it back as it was, and go on with --resume.")


def _grey(path: Path, side: int) -> np.ndarray:
    return cv2.cvtColor(read_pixels(path, at_least=(side, side)), cv2.COLOR_RGB2GRAY)


def _fingerprint(record: Record) -> tuple[Fingerprint, list[View]] | Problem:
    path = record.path
    try:
        grey = _grey(path, 2 * THUMBNAIL)  # runs keep hashes, so the scale of this decoding must never change
        is_reduced = min(grey.shape) < SIDE and size_of(grey) != record.size
        views = views_of(_grey(path, SIDE) if is_reduced else grey)
        stamp, digest = file_stamp(path), file_digest(path)
    except UserError as error:
        return Problem(path, "error", str(error).removeprefix(f"{path}: "))
    except OSError as error:
        return Problem(path, "error", f"cannot be read ({error.strerror}).")
    waves = cv2.dct(cv2.resize(grey, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA).astype(np.float32))
    pattern = (waves[:WAVES, :WAVES] * WAVE_WEIGHTS).ravel()
    return Fingerprint(digest, pattern / max(1.0, float(np.linalg.norm(pattern))), stamp), views


def fingerprint_images(records: Sequence[Record]) -> tuple[dict[Path, Fingerprint], list[list[View]], list[Problem]]:
    """With the views of the readable ones. Each is decoded, so that a damaged one is named before the long work."""
    fingerprints, views, problems = {}, [], []
    results = ahead(_fingerprint, records, min(4, os.cpu_count() or 1))
    for record, result in zip(track(records, "Checking images"), results, strict=True):
        if isinstance(result, Problem):
            problems.append(result)
        else:
            fingerprints[record.path] = result[0]
            views.append(result[1])
    return fingerprints, views, problems


def _same(keys: Sequence[str | None]) -> list[tuple[int, int]]:
    first: dict[str, int] = {}
    return [(index, first.setdefault(key, index)) for index, key in enumerate(keys) if key]


def _alike(patterns: np.ndarray) -> list[tuple[int, int]]:
    """Enough pairs to join all that look alike, also in a mirror. Matrix products compare a block at a time."""
    group = np.arange(len(patterns))
    for start in range(0, len(patterns), BLOCK):
        block, earlier = patterns[start : start + BLOCK], patterns[: start + BLOCK].T
        alike = (block @ earlier > ALIKE) | ((block * MIRROR) @ earlier > ALIKE)
        np.fill_diagonal(alike[:, start:], False)
        for row in np.flatnonzero(alike.any(1)):
            group[np.isin(group, group[: alike.shape[1]][alike[row]])] = group[start + row]
    return list(enumerate(group.tolist()))


def _joined(pairs: Sequence[tuple[int, int]], count: int) -> np.ndarray:
    graph = coo_array((np.ones(len(pairs)), np.reshape(pairs, (-1, 2)).astype(int).T), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def duplicate_groups(records: Sequence[Record], fingerprints: Fingerprints) -> np.ndarray:
    """A number for each record, which copies of one photo share."""
    originals = [copy[1] if (copy := ROBOFLOW_COPY.match(record.path.name)) else None for record in records]
    pairs = _same([fingerprints[record.path].digest for record in records]) + _same(originals)
    return _joined(pairs + _alike(np.array([fingerprints[record.path].pattern for record in records])), len(records))


def with_pairs(groups: np.ndarray, pairs: Sequence[tuple[int, int]]) -> np.ndarray:
    """The groups, joined where a pair of their members is; numbered from 0 in order of appearance."""
    return _joined([*_same(list(map(str, groups))), *pairs], len(groups))


def with_patients(photos: np.ndarray, patients: Sequence[str | None]) -> np.ndarray:
    return with_pairs(photos, _same(patients))


def with_small_chains(groups: np.ndarray, pairs: Sequence[tuple[int, int]]) -> np.ndarray:
    """As ``with_pairs``, but without the pairs that would make a group too large to deal into splits.

    A mosaic joins four strangers, and a few mosaics of each would join a whole set.
    """
    largest = max(min(MOSAIC, len(groups) // 2), CHAIN_SHARE * len(groups))
    chains = DisjointSet(range(len(groups)))
    for a, b in _same(list(map(str, groups))):
        chains.merge(a, b)
    kept = []
    for a, b in pairs:
        if chains.subset_size(a) + chains.subset_size(b) <= largest and chains.merge(a, b):
            kept.append((a, b))
    return with_pairs(groups, kept)
