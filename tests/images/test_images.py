import cv2
import numpy as np
import pytest
from helpers import noise, refused, write
from PIL import Image

from dinodental.images.inputs import find_images
from dinodental.images.layout import list_files
from dinodental.images.reading import image_size, read_pixels
from dinodental.structures.outlines import resize_labels


def test_path_pillow_image_and_array_give_the_same_rgb(tmp_path):
    pixels = noise()
    path = write(tmp_path / "a.png", pixels)
    for source in (path, str(path), Image.open(path), pixels, np.dstack([pixels, np.full((50, 100), 255, np.uint8)])):
        np.testing.assert_array_equal(read_pixels(source), pixels)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("P", "png"), ("RGBA", "png"), ("LA", "png"), ("CMYK", "tif")]
)
def test_every_mode_reads_alike(tmp_path, mode, suffix):
    grey = noise()[..., 0]
    path = write(tmp_path / f"a.{suffix}", Image.fromarray(grey).convert(mode))
    np.testing.assert_array_equal(read_pixels(path), np.dstack([grey] * 3))


def test_a_cameras_second_frame_is_passed_over_but_a_stack_is_refused(tmp_path):
    red, blue = Image.new("RGB", (40, 20), (250, 0, 0)), Image.new("RGB", (40, 20), (0, 0, 250))
    red.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[blue])
    assert read_pixels(tmp_path / "a.jpg")[5, 5].argmax() == 0
    red.copy().save(tmp_path / "stack.tif", save_all=True, append_images=[blue.copy()])
    with refused("stack.tif.*several frames"):
        read_pixels(tmp_path / "stack.tif")


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, -1), (8, 1)])
def test_images_are_turned_upright(tmp_path, suffix, orientation, turns):
    stored = np.zeros((40, 60, 3), np.uint8)
    stored[:16, :16] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(stored).save(path := tmp_path / f"a.{suffix}", exif=exif)
    upright = np.rot90(stored, turns)
    assert image_size(path) == upright.shape[1::-1]
    np.testing.assert_array_equal(read_pixels(path) > 127, upright > 127)


@pytest.mark.parametrize(("suffix", "channels"), [("png", 1), ("tif", 1), ("png", 3), ("tif", 3)])
def test_twelve_bits_in_a_sixteen_bit_file_keep_their_range(tmp_path, suffix, channels):
    ramp = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    cv2.imwrite(str(tmp_path / f"a.{suffix}"), np.dstack([ramp] * channels))
    np.testing.assert_allclose(read_pixels(tmp_path / f"a.{suffix}")[..., 0], ramp / 4095 * 255, atol=0.501)


@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_damaged_image_is_named(tmp_path, keep):
    whole = write(tmp_path / "a.jpg", noise()).read_bytes()
    with refused("bad.jpg: cannot be read"):
        read_pixels(write(tmp_path / "bad.jpg", whole[: int(len(whole) * keep)]))


def test_odd_names_are_images_and_litter_is_not(tmp_path):
    names = ["IMG.JPG", "a.b.rf.c0ffee.jpg", "çürük 1.png"]
    for name in (*names, "._a.jpg", "__MACOSX/b.jpg", ".ipynb_checkpoints/c.jpg"):
        write(tmp_path / name, noise())
    write(tmp_path / "Thumbs.db", b"")
    assert [image.name for image in find_images([tmp_path])] == names


def test_a_link_to_a_parent_folder_is_not_followed_for_ever(tmp_path):
    image = write(tmp_path / "a/1.png", noise())
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert list_files(tmp_path) == [image]


def test_resizing_labels_invents_no_value():
    rng = np.random.default_rng(0)
    for _ in range(20):
        labels = rng.choice([0, 102, 255], rng.integers(2, 40, 2)).astype(np.uint8)
        size = tuple(rng.integers(1, 90, 2).tolist())
        resized = resize_labels(labels, size)
        assert resized.shape == size[::-1] and set(resized.ravel()) <= {0, 102, 255}
        np.testing.assert_array_equal(resize_labels(labels.repeat(3, 0).repeat(3, 1), labels.shape[::-1]), labels)
