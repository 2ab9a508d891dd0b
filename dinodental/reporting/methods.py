"""A methods paragraph, from ``run.json`` and from what was scored."""

from collections import Counter
from typing import Any

from dinodental.run import RunInfo

TASKS = {
    "detect": "object detection",
    "instance": "instance segmentation",
    "semantic": "semantic segmentation",
    "classify": "single-label classification",
    "multilabel": "multi-label classification",
}
TUNINGS = {"frozen": "kept frozen", "lora": "adapted with LoRA", "finetune": "fine-tuned"}


def _training(info: RunInfo) -> list[str]:
    recipe, counts, weights = info.recipe, Counter(image["split"] for image in info.images), info.base_weights["name"]
    start = "from random weights" if weights == "random" else f"pretrained weights {str(weights).rsplit('/')[-1]}"
    sentences = [
        f"We trained {recipe['model']} for {TASKS.get(info.task, info.task)} of {len(info.classes)} "
        f"class{'es' * (len(info.classes) != 1)} ({', '.join(info.classes)}) "
        f"with dinodental {info.versions['dinodental']} "
        f"(PyTorch {info.versions['torch']}, Detectron2 {info.versions['detectron2']}).",
        f"The encoder was {recipe['encoder']} ({start}), {TUNINGS[recipe['tuning']]}.",
        f"The data, {info.data}, had {', '.join(f'{count} {split}' for split, count in counts.items())} images.",
    ]
    if info.made_splits:
        how = "at random" if recipe["split"] == "random" else "keeping duplicates and known patients on one side"
        sentences.append(f"We held out {' and '.join(info.made_splits)} ourselves, {how}.")
    sentences.append(
        f"Training{', which started from an earlier run,' * recipe['init']} took {info.steps} steps "
        f"of {recipe['batch']} images with {recipe['optimizer']} at a peak learning rate of {recipe['rate']:g}, "
        f"with seed {info.seed}. "
        f"Images were predicted at up to {recipe['size']} pixels."
    )
    if info.best:
        sentences.append(f"The weights of step {info.best['step']}, the best on val, were kept.")
    return sentences


def methods(info: RunInfo | None, about: dict[str, Any]) -> str:
    sentences = _training(info) if info else ["The predictions were read from a file."]
    sentences.append(f"Scores are on {about['images']} images of {about['data']} ({about['split']}).")
    if about["thresholds"]:
        sentences.append(f"Each class's threshold was chosen {about['thresholds']}.")
    unit = "patients" if about["unit"] == "patient" else "images, since patients were unknown"
    sentences.append(
        f"95% intervals are expanded percentile intervals from {about['resamples']:,} bootstrap resamples of {unit}."
    )
    return " ".join(sentences)
