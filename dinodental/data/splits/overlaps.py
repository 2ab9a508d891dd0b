"""Finding the images that show a part of one picture: crops, padded or turned copies, and the tiles of mosaics.

Sorting all keypoints by their codes brings like ones together, and each such match votes for its pair of views. Only
each view's likeliest pairs are aligned, with RANSAC, and then the pixels decide. So the time grows as n log n.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from dinodental.data.splits.keypoints import BITS, View

SORTS, NEIGHBOURS = 16, 2  # each sort starts at another bit, and a code is held against so many that follow it
VOTING_BITS, MATCHING_BITS = 9, 16  # by which two codes may differ
VIEWS_AT_ONCE = 50  # whose votes are counted together; a vote takes about a hundred bytes until then
MIN_VOTES, PAIRS_A_VIEW = 4, 4
ANGLES = 8  # the votes for a pair must agree on the turn to one part in so many
MIN_INLIERS, TOLERANCE = 8, 2.5  # pixels
MAX_STRETCH, MAX_SCALE = 2.0, 4.0
WINDOW = 15  # the side of the squares in which fine detail is correlated
AGREEING = 0.8  # the correlation from which such a square is the same in both
FLAT = 0.5  # grey levels of detail, below which a square is padding or glare and says nothing
# Mouths that only look alike agree here and there. A copy agrees nearly everywhere within the part that is shared.
MIN_SHARE, MIN_PURITY, MIN_MEDIAN = 0.18, 0.85, 0.95
# One that was also bent, as by a change of perspective, agrees less well, but over most of it and in many keypoints.
BENT_SHARE, BENT_INLIERS = 0.5, 80


class Overlap(NamedTuple):
    first: int
    second: int
    share: float  # the smaller of the two images' shares that the other shows too


class Agreement(NamedTuple):
    """Of two aligned pictures' fine detail."""

    shares: tuple[float, float]  # of each one's area that agrees, the coarser's last
    purity: float  # the share that agrees within the convex hull of all that does
    median: float  # the correlation there

    def is_copy(self, inliers: int) -> bool:
        exact = max(self.shares) >= MIN_SHARE and self.purity >= MIN_PURITY and self.median >= MIN_MEDIAN
        return exact or (max(self.shares) >= BENT_SHARE and inliers >= BENT_INLIERS)


def _order(codes: np.ndarray, start: int, index_bits: int) -> np.ndarray:
    """The indices that sort the codes by their bits from ``start`` on. It works in place, to save memory."""
    keys = codes << start
    if start:
        keys |= codes >> (BITS - start)
    # With the index in the lowest bits, a plain sort does the work of the far slower argsort.
    keys >>= index_bits
    keys <<= index_bits
    keys |= np.arange(len(codes), dtype=np.uint32)
    keys.sort()
    keys &= 2**index_bits - 1
    return keys.astype(np.int32)


def _neighbours(codes: np.ndarray, groups: np.ndarray, start: int, index_bits: int) -> np.ndarray:
    """The like keypoints of different groups that one sort brings together: sorted, and each pair as one number."""
    order, found = _order(codes, start, index_bits), []
    ranked = codes[order]
    for step in range(1, NEIGHBOURS + 1):
        near = np.flatnonzero(np.bitwise_count(ranked[step:] ^ ranked[:-step]) <= VOTING_BITS)
        a, b = order[near], order[near + step]
        found.append((np.minimum(a, b).astype(np.int64) << index_bits | np.maximum(a, b))[groups[a] != groups[b]])
    return np.sort(np.concatenate(found))


def _matches(codes: np.ndarray, groups: np.ndarray, starts: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of like keypoints from different groups, the lower index first.

    They come in lots, each with all the pairs of some views. ``starts`` has the index of each view's first keypoint.
    """
    index_bits = len(codes).bit_length()
    found = [_neighbours(codes, groups, start, index_bits) for start in range(0, BITS, BITS // SORTS)]
    for ends in pairwise(np.append(starts[::VIEWS_AT_ONCE], len(codes)) << index_bits):
        lot = np.concatenate([own[slice(*np.searchsorted(own, ends))] for own in found])
        pairs = np.unique(lot, return_counts=True)[0]
        yield pairs >> index_bits, pairs & (2**index_bits - 1)


def _poses(a: tuple[np.ndarray, np.ndarray], b: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """A number for the turn and the mirroring between matched keypoints, each given by angles and handedness."""
    mirrored = a[1] != b[1]
    turn = np.where(mirrored, a[0] + b[0], a[0] - b[0])
    return 2 * (np.rint(turn * ANGLES / (2 * np.pi)).astype(int) % ANGLES) + mirrored


def _likeliest_pairs(views: Sequence[View], groups: np.ndarray) -> list[tuple[int, int]]:
    owners = np.repeat(np.arange(len(views), dtype=np.int32), [len(view.codes) for view in views])
    angles, mirrored = np.concatenate([v.angles for v in views]), np.concatenate([v.mirrored for v in views])
    shape, lots = (len(views), len(views), 2 * ANGLES), []
    starts = np.searchsorted(owners, np.arange(len(views)))
    for a, b in _matches(np.concatenate([view.codes for view in views]), groups.astype(np.int32)[owners], starts):
        poses = _poses((angles[a], mirrored[a]), (angles[b], mirrored[b]))
        counted = np.array(np.unique(np.ravel_multi_index((owners[a], owners[b], poses), shape), return_counts=True))
        lots.append(counted[:, counted[1] >= MIN_VOTES])
    ballots, votes = np.hstack(lots)
    firsts, seconds, _ = np.unravel_index(ballots[np.argsort(-votes, kind="stable")], shape)
    uses, pairs = [0] * len(views), []
    for first, second in dict.fromkeys(zip(firsts.tolist(), seconds.tolist(), strict=True)):
        if min(uses[first], uses[second]) < PAIRS_A_VIEW:
            pairs.append((first, second))
        uses[first] += 1
        uses[second] += 1
    return pairs


def _alignment(a: View, b: View) -> tuple[np.ndarray, int] | None:
    """The 2 x 3 affine map from ``a`` to ``b`` and its inliers, if enough keypoints agree on a plausible one."""
    distances = np.bitwise_count(a.codes[:, None] ^ b.codes)
    own = np.flatnonzero(distances.min(1) <= MATCHING_BITS)
    other = distances[own].argmin(1)
    poses = _poses((a.angles[own], a.mirrored[own]), (b.angles[other], b.mirrored[other]))
    commonest = np.bincount(poses, minlength=1).argmax()
    kept = np.isin((poses - commonest) % (2 * ANGLES), (0, 2, 2 * ANGLES - 2))
    if kept.sum() < MIN_INLIERS:
        return None
    matrix, inliers = cv2.estimateAffine2D(
        a.points[own[kept]], b.points[other[kept]], ransacReprojThreshold=TOLERANCE, maxIters=300
    )
    if matrix is None or inliers.sum() < MIN_INLIERS:
        return None
    longer, shorter = np.linalg.svd(matrix[:, :2], compute_uv=False)
    plausible = shorter > 1 / MAX_SCALE and longer < min(MAX_STRETCH * shorter, MAX_SCALE)
    return (matrix, int(inliers.sum())) if plausible else None


def _detail(pixels: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), 0.8) - cv2.GaussianBlur(pixels, (0, 0), 2.0)


def _local_mean(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values, (WINDOW, WINDOW))


def _agreement(a: np.ndarray, b: np.ndarray, matrix: np.ndarray) -> Agreement:
    """They are compared at the coarser one's scale."""
    area = abs(np.linalg.det(matrix[:, :2]))
    if area > 1:
        a, b, matrix, area = b, a, cv2.invertAffineTransform(matrix), 1 / area
    blurred = cv2.GaussianBlur(a, (0, 0), 0.01 + 0.5 * np.sqrt(1 / area - 1))  # against aliasing
    moved, fixed = _detail(cv2.warpAffine(blurred, matrix, b.shape[::-1], borderMode=cv2.BORDER_REPLICATE)), _detail(b)
    inside = cv2.warpAffine(np.ones(a.shape, np.uint8), matrix, b.shape[::-1], flags=cv2.INTER_NEAREST)
    energies = _local_mean(moved**2), _local_mean(fixed**2)
    correlation = _local_mean(moved * fixed) / np.sqrt(np.abs(energies[0] * energies[1]) + 1e-6)
    agreeing = inside & (np.minimum(*energies) > FLAT**2) & (correlation > AGREEING)
    agreeing = cv2.morphologyEx(agreeing, cv2.MORPH_OPEN, np.ones((WINDOW // 2, WINDOW // 2), np.uint8))
    if not (count := np.count_nonzero(agreeing)):
        return Agreement((0.0, 0.0), 0.0, 0.0)
    hull = cv2.fillConvexPoly(np.zeros_like(agreeing), cv2.convexHull(cv2.findNonZero(agreeing)), 1)
    within = correlation[(hull > 0) & (np.maximum(*energies) > FLAT**2)]
    shares = count / (area * a.size), count / b.size
    return Agreement(shares, float(np.mean(within > AGREEING)), float(np.median(within)))


def find_overlaps(images: Sequence[Sequence[View]], groups: np.ndarray) -> list[Overlap]:
    """``images`` has each image's views. Two images with one number in ``groups`` are not compared."""
    views = [view for own in images for view in own]
    if not views:
        return []
    owners = np.repeat(np.arange(len(images)), [len(own) for own in images])
    found: dict[tuple[int, int], Overlap] = {}
    for a, b in _likeliest_pairs(views, groups[owners]):
        pair = int(owners[a]), int(owners[b])
        if pair in found or (alignment := _alignment(views[a], views[b])) is None:
            continue
        matrix, inliers = alignment
        agreement = _agreement(views[a].pixels(), views[b].pixels(), matrix)
        if agreement.is_copy(inliers):
            found[pair] = Overlap(*pair, min(agreement.shares))
    return list(found.values())
