"""A workspace of format 1, written file by file as the first release of `serve` left it."""

from helpers import noise, write
from PIL import Image


def accepted(box, origin="drawn", score=None):
    return {"class": "Caries", "box": list(box), "state": "accepted", "origin": origin, "score": score}


def stored_workspace(folder, images, model="run"):
    """Each image is a dict, which may have its ``name``, ``pixels``, ``findings``, ``patient`` and ``by``."""
    write(folder / "workspace.json", {"format_version": 1, "task": "detect", "classes": [{"name": "Caries", "id": 1}]})
    for number, image in enumerate(images):
        pixels, name = image.get("pixels", noise(seed=number)), image.get("name", f"{number}.png")
        key, time = f"{number + 0xABC:020x}", "2026-01-02T03:04:05Z"
        Image.fromarray(pixels).save(write(folder / "images" / (key + name[-4:]), b""), quality=95)
        review = {"findings": image.get("findings", []), "patient": image.get("patient", "")}
        review["reviewed"] = {"by": image.get("by", "ana"), "at": time}
        facts = {"name": name, "file": key + name[-4:], "size": pixels.shape[1::-1], "added": time, "model": model}
        write(folder / f"reviews/{key}.json", facts | {"message": "", "doubt": 0, "review": review})
    return folder
