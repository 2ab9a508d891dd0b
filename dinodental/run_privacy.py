"""Keeping names and paths out of ``run.json`` and ``config.yaml``, which people pass on with the weights."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

from dinodental.runtime.memory import SeenImage, salt_for, salted
from dinodental.structures.names import name_key, patient_in

# Config keys that may hold a path. A recipient needs the last part of these to know which weights or recipe it was.
SHORTENED_KEYS = ("MODEL.ENCODER.NAME", "MODEL.ENCODER.WEIGHTS", "RECIPE", "SECOND_LOOK.WEIGHTS")
EMPTIED_KEYS = ("MODEL.WEIGHTS", "TEACHER.RUN", "DATASETS.TRAIN", "DATASETS.TEST")


def last_part(path: str) -> str:
    return PureWindowsPath(path).name  # which splits at either slash


def without_folders(name: str) -> str:
    """The last part of a path on this computer. A repository or an address stays as it is."""
    return last_part(name) if os.path.exists(name) or os.path.isabs(name) else name


def public_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The values that ``config.yaml`` holds in place of those that name a path, by their keys."""
    public = {key: without_folders(settings[key]) for key in SHORTENED_KEYS}
    public |= {key: type(settings[key])() for key in EMPTIED_KEYS}
    return {key: value for key, value in public.items() if value != settings[key]}


def chosen_on(name: str, digests: Collection[str]) -> dict[str, Any]:
    """Describes the images that chose a model's thresholds, from the digests of their files."""
    salt = salt_for(digests)
    return {"name": name, "salt": salt, "digests": sorted(salted(salt, digest) for digest in digests)}


def patient_digest(salt: str, patient: str) -> str:
    return salted(salt, f"patient {name_key(patient)}")


def seen_images(salt: str, files: Sequence[Mapping[str, str]], patients: Sequence[Collection[str]]) -> list[SeenImage]:
    """Each of the ``files`` has its name under ``file``, its ``split``, ``digest`` and perceptual ``hash``.
    ``patients`` has the digests of each one's."""
    uses, images = Counter(file["digest"] for file in files), []
    for file, own in zip(files, patients, strict=True):
        image = SeenImage(split=file["split"], digest=salted(salt, file["digest"]), hash=file["hash"])
        if uses[file["digest"]] > 1:
            image["copy"] = salted(salt, file["digest"] + file["file"])
        if own:
            image["patients"] = sorted(own)
        images.append(image)
    return images


def without_names(content: dict[str, Any]) -> dict[str, Any]:
    """Migrates the content of a ``run.json`` of version 1 or 2, which named its images and their folder."""
    salt, pattern = salt_for(image["digest"] for image in content["images"]), content.get("patient")

    def remembered(files: list[dict[str, str]]) -> list[SeenImage]:
        patients = [patient_in(file["file"], pattern) if pattern else None for file in files]
        digests = [[patient_digest(salt, own)] if own else [] for own in patients]
        return seen_images(salt, [file | {"hash": file["sketch"]} for file in files], digests)

    def calibrated(own: dict[str, Any]) -> dict[str, Any]:
        chooser = own.get("chosen_on")
        return own | {"chosen_on": chooser and chosen_on("the images given to `evaluate`", chooser["digests"])}

    return {key: value for key, value in calibrated(content).items() if key != "data"} | {
        "salt": salt,
        "images": remembered(content["images"]),
        "inherited": remembered(content.get("inherited", [])),
        "other_thresholds": {key: calibrated(own) for key, own in content.get("other_thresholds", {}).items()},
    }
