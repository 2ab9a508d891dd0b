"""Training batches. A step's images and augmentations follow from the seed and the step's number alone, so a resumed
run sees what an unbroken one would, with any number of workers or devices."""

import math
import multiprocessing
import signal
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from dinodental.data.loading.appearance import random_appearance
from dinodental.data.loading.cache import ImageCache, is_large
from dinodental.data.loading.symmetry import turnable_classes
from dinodental.data.loading.targets import Sample
from dinodental.data.loading.tilting import are_outlined, random_tilt
from dinodental.data.loading.transforms import TransformedRecord, random_flip, random_transform, whole_zoom, zoomed_size
from dinodental.data.loading.turning import turned, warped
from dinodental.data.loading.windows import ZOOM_RANGE, WindowSampler, mosaic
from dinodental.errors import UserError
from dinodental.images.colour import has_colour
from dinodental.images.reading import read_pixels, resize
from dinodental.runtime.resizing import input_size
from dinodental.structures.records import Record, Size
from dinodental.structures.task_names import DETECT, INSTANCE
from dinodental.teeth.laterality import flipped_classes
from dinodental.threads import ahead

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
HARSH_SCALE = 0.7  # the smallest factor on the size of a harsh view


def repeat_factors(records: Sequence[Record], threshold: float) -> np.ndarray:
    """sqrt(threshold / frequency) of each image's rarest class, and at least 1 (Gupta et al., LVIS, 2019)."""
    counts = Counter(label for record in records for label in record.labels)
    rarest = np.array([min((counts[label] for label in record.labels), default=len(records)) for record in records])
    return np.sqrt(threshold * len(records) / rarest).clip(min=1)


class Batches(Dataset[list[Sample] | UserError]):
    """Item ``step`` is this device's share of that step's batch.

    ``unlabelled`` is the number of images that ``mix_in`` will add later. They count for the length of an epoch.
    """

    def __init__(
        self,
        cfg: CfgNode,
        records: Sequence[Record],
        names: Sequence[str],
        targets: Callable[[TransformedRecord, CfgNode], Sample],
        require_unchanged: Callable[[Path], None] = lambda path: None,
        unlabelled: int = 0,
    ) -> None:
        self.cfg, self.names, self.require_unchanged = cfg, names, require_unchanged
        self.pool: Batches | None = None
        self.tilts = False
        self.records = [record for record in records if record.labels or not cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS]
        self.targets = targets
        self.mirror = flipped_classes(names)
        self.stays_upright = len(turnable_classes(cfg, names)) < len(names)
        self.weights = repeat_factors(self.records, cfg.DATALOADER.REPEAT_THRESHOLD)
        self.batch_size = cfg.SOLVER.IMS_PER_BATCH
        self.steps_per_epoch = math.ceil((len(self.records) + unlabelled) / self.batch_size)
        self.share = range(comm.get_rank(), self.batch_size, comm.get_world_size())
        self.windows = WindowSampler(cfg, self.records, names) if cfg.INPUT.WINDOWS.ZOOM else None
        large = {r.path: self._largest_use(r) for r in self.records if is_large(r)}
        self.cache = ImageCache(large, cfg.DATALOADER.CACHE_MEGABYTES // comm.get_world_size())

    def mix_in(self, records: Sequence[Record], require_unchanged: Callable[[Path], None]) -> None:
        """From now on, a share of the samples are harsh views of these images, which a model labelled.

        Where there are small lesions, all photos are turned too, as the few labelled ones have been fitted by now.
        """
        self.cfg = self.cfg.clone()
        self.cfg.INPUT.TURN_PHOTOS |= self.windows is not None
        cfg = self.cfg.clone()
        cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS, cfg.INPUT.DEGRADE = False, True
        cfg.INPUT.INTENSITY = max(cfg.INPUT.INTENSITY, cfg.UNLABELLED.INTENSITY)
        if self.windows and not cfg.INPUT.WINDOWS.HOSTS:  # a small lesion has no way up, which a whole tooth may have
            cfg.INPUT.WARP = True
        if not cfg.INPUT.STRETCH:
            cfg.INPUT.SCALE_RANGE = (min(*cfg.INPUT.SCALE_RANGE, HARSH_SCALE), max(cfg.INPUT.SCALE_RANGE))
        self.pool = Batches(cfg, records, self.names, self.targets, require_unchanged)
        if cfg.UNLABELLED.TILTED and cfg.TASK in (DETECT, INSTANCE) and not self.stays_upright:
            self.tilts, self.pool.tilts = are_outlined(self.records), are_outlined(records)

    def _largest_use(self, record: Record) -> Size:
        sizes = self.cfg.INPUT
        factor = max(sizes.SCALE_RANGE) * whole_zoom(sizes)
        whole = input_size(record.size, max(sizes.MIN_SIZE_TRAIN), sizes.MAX_SIZE_TRAIN, sizes.STRETCH, factor)
        width, height = np.minimum(record.size, np.maximum(whole, zoomed_size(record.size, self.cfg, max(ZOOM_RANGE))))
        return int(width), int(height)

    def order(self, epoch: int) -> np.ndarray:
        """The epoch's images. With equal weights each comes once, and a few twice to fill the last batch."""
        rng = np.random.default_rng([self.cfg.SEED, 0, epoch])
        count = self.steps_per_epoch * self.batch_size
        shuffled = rng.permutation(len(self.records))
        ends = np.cumsum(self.weights[shuffled])
        evenly_spaced = (np.arange(count) + rng.random()) * (ends[-1] / count)
        return rng.permutation(shuffled[np.searchsorted(ends, evenly_spaced)])

    def __getitem__(self, step: int) -> list[Sample] | UserError:
        """An error is returned, since PyTorch would put a worker's traceback into its message."""
        try:
            return [self._source(step, slot)._slot(step, slot) for slot in self.share]
        except UserError as error:
            return error

    def _turned(self, sample: Sample, step: int, slot: int) -> Sample:
        """A step's photos all turn alike, so that none is padded to another's shape."""
        if self.stays_upright:
            return sample
        if self.cfg.INPUT.WARP and "sem_seg" in sample:
            sample = warped(sample, np.random.default_rng([self.cfg.SEED, 5, step, slot]))
        if self.cfg.INPUT.TURN_PHOTOS and has_colour(sample["image"].permute(1, 2, 0).numpy()):
            sample = turned(sample, int(np.random.default_rng([self.cfg.SEED, 4, step]).integers(4)))
        return sample

    @property
    def pool_share(self) -> float:
        """Of the samples, those that come from the images which a model labelled."""
        count = len(self.pool.records) if self.pool else 0
        return min(self.cfg.UNLABELLED.SHARE, count / (count + len(self.records)))

    def _source(self, step: int, slot: int) -> "Batches":
        if self.pool and np.random.default_rng([self.cfg.SEED, 2, step, slot]).random() < self.pool_share:
            return self.pool
        return self

    def _slot(self, step: int, slot: int) -> Sample:
        (epoch, position), share = divmod(step, self.steps_per_epoch), self.cfg.INPUT.WINDOWS.SHARE
        record = self.records[self.order(epoch)[position * self.batch_size + slot]]
        # So that no sample is padded to another's size, a step is all of one kind, and enlarged images of one scale.
        if self.windows and int((step + 1) * share) > int(step * share):
            sample = self.window_sample(record, [self.cfg.SEED, 1, step, slot])
        else:
            scale_rng = np.random.default_rng([self.cfg.SEED, 3, step]) if self.cfg.INPUT.WINDOWS.ONE_PASS else None
            sample = self.sample(record, [self.cfg.SEED, 1, step, slot], scale_rng)
        return self._turned(sample, step, slot)

    def sample(self, record: Record, seed: list[int], scale_rng: np.random.Generator | None = None) -> Sample:
        rng = np.random.default_rng(seed)
        return self._sample(random_transform(record, self.cfg.INPUT, self.mirror, rng, scale_rng), rng)

    def window_sample(self, like: Record, seed: list[int]) -> Sample:
        assert self.windows
        rng = np.random.default_rng(seed)
        cells = [
            (corner, self._sample(random_flip(window, self.cfg.INPUT, self.mirror, rng), rng))
            for corner, window in self.windows.cells(like, rng)
        ]
        return mosaic(cells, self.cfg.INPUT.WINDOWS.SIZE)

    def _read(self, record: Record, at_least: Size) -> np.ndarray:
        """A large image goes through the size that the cache has for it, whether or not it has room."""
        if not (size := self.cache.sizes.get(record.path)):
            return read_pixels(record.path, at_least=at_least)
        return self.cache.read(record.path, lambda: resize(read_pixels(record.path, at_least=size), size))

    def _sample(self, transformed: TransformedRecord, rng: np.random.Generator) -> Sample:
        record = transformed.record
        self.require_unchanged(record.path)
        pixels = self._read(record, transformed.resized)
        if self.tilts and has_colour(pixels) and rng.random() < self.cfg.UNLABELLED.TILTED:
            transformed = random_tilt(transformed, rng)
        image = random_appearance(transformed.image(pixels), self.cfg.INPUT, rng)
        return {
            "file_name": str(record.path),
            "image": torch.from_numpy(image).permute(2, 0, 1),
            "unknown": sorted(transformed.record.unknown),
            **self.targets(transformed, self.cfg),
        }

    def load(self, steps: range, workers: int, pinned: bool = False) -> Iterator[list[Sample] | UserError]:
        # A worker that is not forked runs the user's script again, so threads take its place.
        start_method = multiprocessing.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
        if workers and start_method != "fork":
            return ahead(self.__getitem__, steps, workers)
        options: dict[str, Any] = {"collate_fn": _as_it_is, "pin_memory": pinned, "worker_init_fn": _start_worker}
        return iter(DataLoader(self, batch_size=None, sampler=steps, num_workers=workers, **options))


def _as_it_is[T](item: T) -> T:
    return item


def _start_worker(number: int) -> None:
    """A worker must outlive a request to stop, since the trainer still finishes its step. The trainer ends it."""
    cv2.setNumThreads(0)
    for stop in STOP_SIGNALS:
        signal.signal(stop, signal.SIG_IGN)
