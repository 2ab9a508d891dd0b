"""Drawn mouths with known labels, for the demo. They teach a model nothing about real teeth."""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from dinodental.files import replacing, write_text

CLASSES = ("Tooth", "Caries")
SIZE = (384, 288)


def _blob(centre: tuple[float, float], radii: tuple[float, float], power: float, wobble: np.ndarray) -> np.ndarray:
    """A closed outline: an ellipse at ``power`` 1 and squarer below, with each point's radius scaled by ``wobble``."""
    angles = np.linspace(0, 2 * np.pi, len(wobble), endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    return np.sign(circle) * np.abs(circle) ** power * wobble[:, None] * radii + centre


def draw_mouth(rng: np.random.Generator, decayed: bool) -> tuple[np.ndarray, list[tuple[int, np.ndarray]]]:
    """An RGB picture of two rows of teeth, and its objects as (class, polygon in pixels)."""
    width, height = SIZE
    image = np.full((height, width, 3), rng.normal((196, 98, 104), 8).clip(0, 255), np.uint8)
    bite, smile = height * rng.uniform(0.45, 0.55), rng.uniform(-25, 25)
    cv2.ellipse(image, (width // 2, round(bite)), (width // 2 - 8, 52), 0, 0, 360, (62, 18, 24), -1, cv2.LINE_AA)
    objects: list[tuple[int, np.ndarray]] = []

    def paint(label: int, outline: np.ndarray, colour: np.ndarray) -> None:
        cv2.fillPoly(image, [np.rint(outline - 0.5).astype(np.int32)], colour.clip(0, 255).tolist(), cv2.LINE_AA)
        objects.append((label, outline))

    teeth = []
    for side in (-1, 1):
        count = int(rng.integers(4, 7))
        pitch = (width - 50) / count
        for x in 25 + pitch * (np.arange(count) + 0.5):
            if rng.random() < 0.92:
                radii = pitch * rng.uniform(0.42, 0.47), rng.uniform(32, 42)
                centre = x, bite + side * (radii[1] + 5) + smile * (2 * x / width - 1) ** 2
                paint(0, _blob(centre, radii, 0.6, np.ones(24)), rng.normal((236, 228, 205), 3) + rng.normal(0, 7))
                teeth.append(centre)
    for index in rng.permutation(len(teeth))[: rng.integers(1, 5) if decayed else 0]:
        spot, extent = teeth[index] + rng.uniform(-9, 9, 2), rng.uniform(8, 14, 2)
        paint(1, _blob(tuple(spot), tuple(extent), 1, rng.uniform(0.85, 1.15, 12)), rng.normal((104, 66, 34), 9))
    light = np.linspace(rng.uniform(0.85, 1.05), rng.uniform(0.85, 1.05), width)[:, None]
    return (cv2.GaussianBlur(image, (0, 0), 0.8) * light + rng.normal(0, 3, image.shape)).clip(0, 255).astype(
        np.uint8
    ), objects


def write_mouths(folder: Path, counts: dict[str, int], class_folders: bool = False, seed: int = 0) -> None:
    """Writes that many mouths for each split, as a YOLO set or in a folder a class. One in three is free of caries."""
    rng = np.random.default_rng(seed)
    for split, count in counts.items():
        for number in range(count):
            decayed, stem = number % 3 != 2, f"mouth{number:03}"
            image, objects = draw_mouth(rng, decayed)
            place = ("Decayed" if decayed else "Sound") if class_folders else "images"
            with replacing(folder / split / place / f"{stem}.jpg") as temporary:
                Image.fromarray(image).save(temporary, "JPEG", quality=92)
            if not class_folders:
                rows = [
                    f"{label} {' '.join(f'{v:.4f}' for v in (points / SIZE).ravel())}\n" for label, points in objects
                ]
                write_text(folder / split / "labels" / f"{stem}.txt", "".join(rows))
    if not class_folders:
        splits = "".join(f"{split}: {split}/images\n" for split in counts)
        write_text(folder / "data.yaml", f"{splits}names: [{', '.join(CLASSES)}]\n")
