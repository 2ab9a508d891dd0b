"""Drawing on a copy of an image at a size that a screen can show. The copy carries nothing from the file's header."""

import colorsys
import textwrap
from collections.abc import Iterable
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dinodental.images.reading import resize, size_of
from dinodental.reporting.tags import TagLayout, leader
from dinodental.structures.records import Box, Polygons, Size

type Colour = tuple[int, int, int]

SHORTEST, LONGEST = 960, 1920  # limits on a picture's longer side
FONT = Path(str(distribution("matplotlib").locate_file("matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf")))
# Colours that stand out against gums, enamel and radiographs.
PALETTE = ((0, 229, 255), (255, 214, 0), (224, 64, 251), (0, 230, 118), (68, 138, 255), (255, 145, 0))
TOOTH_COLOUR, WARNING_COLOUR = (190, 242, 200), (255, 82, 82)


def class_colour(label: int) -> Colour:
    if label < len(PALETTE):
        return PALETTE[label]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(label * 0.618034 % 1, 0.65, 1))
    return red, green, blue


class Picture(NamedTuple):
    """An image at the size that it is drawn on, and the original's size, which coordinates refer to."""

    pixels: np.ndarray
    size: Size

    @classmethod
    def of(cls, image: np.ndarray, side: int | None = None, size: Size | None = None) -> "Picture":
        """``side`` is the picture's longer one. ``size`` is needed if the image has been reduced already."""
        longer = max(image.shape[:2])
        scale = (side or min(max(longer, SHORTEST), LONGEST)) / longer
        width, height = (max(1, round(length * scale)) for length in size_of(image))
        # OpenCV is faster than Pillow, but would alias what it reduces.
        pixels = cv2.resize(image, (width, height)) if scale > 1 else resize(image, (width, height))
        return cls(pixels, size or size_of(image))


class Canvas:
    """Regions and frames are drawn at once; tags and the legend go on top in ``finish``."""

    def __init__(self, picture: Picture) -> None:
        self.pixels, self.size = picture.pixels.copy(), size_of(picture.pixels)
        self.scale = max(self.size) / max(picture.size)
        self.line = max(2, round(max(self.size) / 640))
        self.font = ImageFont.truetype(FONT, max(13, round(max(self.size) / 68)))
        self.tags: list[tuple[str, Box, Colour]] = []
        self.numbers: list[tuple[str, Box]] = []

    def region(self, mask: np.ndarray, colour: Colour, opacity: float) -> None:
        """Tints and outlines a boolean mask of the canvas's size."""
        self.pixels[mask] = self.pixels[mask] * (1 - opacity) + np.multiply(colour, opacity)
        contours, _ = cv2.findContours(np.ascontiguousarray(mask, np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(self.pixels, contours, -1, colour, self.line, cv2.LINE_AA)

    def shape(self, outline: Polygons, colour: Colour, opacity: float, thin: bool = False) -> None:
        """Tints and outlines polygons in the original's pixels."""
        points = [np.rint(part * self.scale - 0.5).astype(np.int32) for part in outline]
        x, y, width, height = cv2.boundingRect(np.concatenate(points).clip(min=0))
        patch = self.pixels[y : y + height, x : x + width]
        if patch.size:
            filled = cv2.fillPoly(patch.copy(), points, colour, offset=(-x, -y))
            patch[:] = cv2.addWeighted(filled, opacity, patch, 1 - opacity, 0)
        cv2.polylines(self.pixels, points, True, colour, self.line // 2 if thin else self.line, cv2.LINE_AA)

    def frame(self, box: Box, colour: Colour, thin: bool = False) -> None:
        x0, y0, x1, y1 = (round(value * self.scale) for value in box)
        cv2.rectangle(self.pixels, (x0, y0), (x1, y1), colour, self.line // 2 if thin else self.line)

    def tag(self, text: str, box: Box, colour: Colour) -> None:
        """Asks for a label by a box in the original's pixels. Earlier tags get the better places."""
        x0, y0, x1, y1 = (value * self.scale for value in box)
        self.tags.append((text, (x0, y0, x1, y1), colour))

    def number(self, text: str, box: Box) -> None:
        """Asks for a tooth's name inside its box."""
        x0, y0, x1, y1 = (value * self.scale for value in box)
        self.numbers.append((text, (x0, y0, x1, y1)))

    def lines(self, text: str) -> list[str]:
        """The text in pieces that each fit into the legend's strip."""
        letter = self.font.getlength(text) / len(text) if text else 1
        return textwrap.wrap(text, max(1, int(0.88 * self.size[0] / letter)))  # some lines have wider letters

    def finish(self, legend: Iterable[tuple[str, Colour | None]]) -> Image.Image:
        """The picture, with a strip below it that holds the legend's entries."""
        height = round(self.font.size * 1.3)
        x = y = gap = height // 2
        places = []
        for text, colour in legend:
            width = self.font.getlength(text) + (height if colour else 0) + height
            x, y = (gap, y + height + gap // 2) if x > gap and x + width > self.size[0] else (x, y)
            places.append((text, colour, x, self.size[1] + y))
            x += round(width)
        picture = Image.new("RGB", (self.size[0], self.size[1] + y + height + gap), (24, 24, 27))
        picture.paste(Image.fromarray(self.pixels))
        draw = ImageDraw.Draw(picture)
        for text, colour, x, y in places:
            if colour:
                draw.rectangle((x, y + height * 0.15, x + height * 0.7, y + height * 0.85), colour)
            draw.text((x + (height if colour else 0), y + height / 2), text, "white", self.font, "lm")
        self._draw_tags(draw, height)
        return picture

    def _draw_tags(self, draw: ImageDraw.ImageDraw, height: int) -> None:
        """Teeth's numbers get their places first, and no tag covers one."""
        layout = TagLayout(self.size, height, [box for _, box, _ in self.tags])
        small = self.font.font_variant(size=round(0.9 * self.font.size))
        for text, box in self.numbers:
            x0, y0, x1, y1 = layout.within(box, small.getlength(text) + height / 6)
            middle = (x0 + x1) / 2, (y0 + y1) / 2
            draw.text(middle, text, "white", small, "mm", stroke_width=self.line, stroke_fill="black")
        places = [layout.beside(box, self.font.getlength(text) + height / 3) for text, box, _ in self.tags]
        for (_, box, colour), place in zip(self.tags, places, strict=True):
            draw.line(leader(place, box), colour, self.line // 2)
        for (text, _, colour), (x0, y0, x1, y1) in zip(self.tags, places, strict=True):
            draw.rounded_rectangle((x0, y0, x1, y1), height // 5, colour)
            draw.text(((x0 + x1) / 2, (y0 + y1) / 2), text, "black", self.font, "mm")
