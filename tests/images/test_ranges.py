import cv2
import numpy as np
import pytest
from helpers import write, write_dicom

from dinodental.images.reading import read_pixels


def radiograph(low, high, seed=0, shape=(120, 160)):
    smooth = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), 4)
    return cv2.normalize(smooth, None, low, high, cv2.NORM_MINMAX).round()


def stretched(pixels):
    """From the lowest value to the highest, as the first release did it."""
    values = pixels.astype(np.float32)
    return np.rint((values - values.min()) * (255 / (np.ptp(values) or 1))).astype(np.uint8)


@pytest.mark.parametrize("seed", range(8))
def test_an_image_without_outliers_is_stretched_from_its_lowest_value_to_its_highest(seed):
    rng = np.random.default_rng(seed)
    plain = radiograph(0, 4095, seed)
    two_tissues = np.where(plain > np.quantile(plain, 0.95), 3500, 600) + rng.normal(0, 40, plain.shape)
    for pixels in (
        plain.astype(np.uint16),
        plain.astype(np.int16) - 2000,
        plain / 4095,
        plain.clip(1500, 2800).astype(np.uint16),  # air and metal, both saturated
        (65535 * (plain / 4095) ** 2.2).astype(np.uint16),
        rng.normal(2000, 200, plain.shape).astype(np.uint16),
        two_tissues.astype(np.uint16),
        np.where(plain > 3800, 65535, 0).astype(np.uint16),
        rng.choice([0, 100, 4095], plain.shape).astype(np.uint16),
        np.full((4, 4), 7, np.uint16),
    ):
        np.testing.assert_array_equal(read_pixels(pixels)[..., 0], stretched(pixels))


def spoil(kind, pixels, value):
    pixels, rng = pixels.copy(), np.random.default_rng(0)
    if kind == "pixel":
        pixels[5, 5] = value
    elif kind == "strewn":
        pixels[rng.integers(0, 120, 100), rng.integers(0, 160, 100)] = np.linspace(pixels.mean(), value, 100)
    elif kind == "text":
        ink = cv2.putText(np.zeros(pixels.shape, np.uint8), "L", (5, 35), 0, 1.2, 255, 3, cv2.LINE_AA) / 255
        pixels = pixels * (1 - ink) + value * ink
    else:
        pixels[:, : {"stripe": 8, "half": 90}[kind]] = value
    return pixels


@pytest.mark.parametrize("kind", ["pixel", "strewn", "text", "stripe", "half"])
@pytest.mark.parametrize(("low", "high", "value"), [(200, 3800, 65535), (200, 1200, 4095), (30000, 34000, 0)])
def test_outliers_do_not_set_the_range(kind, low, high, value):
    clean = radiograph(low, high)
    spoilt = spoil(kind, clean, value)
    kept = spoilt == clean
    error = read_pixels(spoilt.astype(np.uint16))[..., 0][kept].astype(int) - stretched(clean[kept])
    assert np.abs(error).max() <= (25 if kind in ("strewn", "text") else 0)


def test_outliers_at_both_ends_are_clipped_and_what_is_no_number_is_black(tmp_path):
    clean = radiograph(1000, 2000).astype(np.float32)
    spoilt = clean.copy()
    spoilt[0, :5] = -1e30, 1e30, np.nan, np.inf, -np.inf
    expected = stretched(clean)
    expected[0, :5] = 0, 255, 0, 255, 0
    np.testing.assert_array_equal(read_pixels(write(tmp_path / "a.tif", spoilt))[..., 0], expected)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_declared_padding_is_black_however_near_its_values_lie(tmp_path, photometric):
    clean = radiograph(200, 3800).astype(np.uint16)
    padded = np.hstack([clean, np.tile(np.arange(3900, 4000, dtype=np.uint16), (120, 1))])
    path = write_dicom(tmp_path / "a.dcm", padded, photometric, PixelPaddingValue=3999, PixelPaddingRangeLimit=3900)
    pixels = read_pixels(path)
    np.testing.assert_array_equal(pixels[:, :160], read_pixels(write_dicom(tmp_path / "b.dcm", clean, photometric)))
    assert not pixels[:, 160:].any()
