"""Two settings of the process that make training on a CPU faster."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
KEPT_BYTES, LARGEST_REUSED = 1 << 30, 32 << 20


@contextmanager
def tuned_cpu() -> Iterator[None]:
    """Freed memory is kept for the next step, instead of being faulted in anew, and denormal numbers count as zero:
    small gradients are full of them, and Intel's cores take a hundred times as long over each."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
