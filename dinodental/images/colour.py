"""Telling a photo from a radiograph by its colour."""

import numpy as np

GREY_RANGE = 12  # a pixel is grey if its channels differ by no more, which allows for JPEG's noise
COLOURED_SHARE = 0.02  # of the pixels, so that a marker or a logo does not count
SAMPLES = 64  # along the shorter side, at least


def has_colour(image: np.ndarray) -> bool:
    step = max(1, min(image.shape[:2]) // SAMPLES)
    return bool(np.mean(np.ptp(image[::step, ::step], axis=2) > GREY_RANGE) >= COLOURED_SHARE)
