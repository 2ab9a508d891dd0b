"""ICC profiles: an image's colours as a viewer shows them, in sRGB."""

from functools import lru_cache
from io import BytesIO

import numpy as np
from PIL import Image, ImageCms

MODES = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}  # Pillow's mode for each colour space of a profile
ROUNDING = 1  # the levels by which the many profiles named sRGB differ from one another


@lru_cache(maxsize=16)
def transform_to_srgb(profile: bytes | None) -> ImageCms.ImageCmsTransform | None:
    """None where there is nothing to do: with no profile, one of sRGB, or a damaged one, which viewers ignore too."""
    if not profile:
        return None
    try:
        source = ImageCms.ImageCmsProfile(BytesIO(profile))
        mode = MODES[source.profile.xcolor_space.strip()]
        # With no cache, threads can share the transform.
        transform = ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, KeyError, TypeError, ImageCms.PyCMSError):
        return None
    colours = np.indices((6, 6, 6)).reshape(3, -1).T * 51
    probe = Image.fromarray(colours[None].astype(np.uint8)).convert(mode)
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > ROUNDING else None


def in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """An 8-bit image of any mode as RGB. A profile for another colour space than the image's is ignored."""
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA")
    own = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("1", "L", "LA") else "RGB"
    transform = transform_to_srgb(profile)
    if transform and transform.input_mode == own:
        return transform.apply(image.convert(own))
    return image if image.mode == "RGB" else image.convert("RGB")
