"""A methods paragraph, from ``run.json`` and from what was scored."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from dinodental.evaluation.assessment import Assessment
from dinodental.evaluation.cohort import REASONS
from dinodental.evaluation.exact import ENOUGH
from dinodental.run import RunInfo
from dinodental.runtime.memory import LEFT_OUT
from dinodental.structures.task_names import DESCRIPTIONS, LOCALISING, SEMANTIC

TUNINGS = {"frozen": "kept frozen", "lora": "adapted with LoRA", "finetune": "fine-tuned"}


def _model(info: RunInfo) -> list[str]:
    recipe, weights = info.recipe, info.base_weights["name"]
    start = "from random weights" if weights == "random" else f"pretrained weights {str(weights).rsplit('/')[-1]}"
    return [
        f"We trained {recipe['model']} for {DESCRIPTIONS.get(info.task, info.task)} of {len(info.classes)} "
        f"{'class' if len(info.classes) == 1 else 'classes'} ({', '.join(info.classes)}) "
        f"with dinodental {info.versions['dinodental']} "
        f"(PyTorch {info.versions['torch']}, Detectron2 {info.versions['detectron2']}).",
        f"The encoder was {recipe['encoder']} ({start}), {TUNINGS[recipe['tuning']]}.",
    ]


def _training(info: RunInfo) -> list[str]:
    recipe, counts = info.recipe, Counter(image["split"] for image in info.images)
    sentences = [
        f"The data had {', '.join(f'{n} {split}' for split, n in counts.items() if split != LEFT_OUT)} images."
    ]
    if info.left_out:
        sentences.append(f"We set {info.left_out} more aside, as they shared a patient or a photo with held-out ones.")
    if info.made_splits:
        how = "at random" if recipe["split"] == "random" else "keeping duplicates and known patients on one side"
        sentences.append(f"We held out {' and '.join(info.made_splits)} ourselves, {how}.")
    start = ", which started from an earlier run," if recipe["init"] else ""
    sentences.append(
        f"Training{start} took {info.steps} steps of {recipe['batch']} images with {recipe['optimizer']} "
        f"at a peak learning rate of {recipe['rate']:g}, with seed {info.seed}. "
        f"Images were predicted at up to {recipe['size']} pixels."
    )
    if recipe.get("teacher"):
        sentences.append("It was distilled from another run.")
    if info.unlabelled:
        labeller = "that run" if recipe.get("teacher") else "the model itself after a first stage (self-training)"
        sentences.append(f"It also trained on {info.unlabelled} unlabelled images, pseudo-labelled by {labeller}.")
    if (windows := info.spec.members[0].plan).whole_zoom != 1:
        sentences.append(f"That size was enlarged {windows.zoom:g} times, for the sake of small lesions.")
    if windows.adds_windows:
        sentences.append(f"Windows of {windows.size} pixels, enlarged {windows.zoom:g} times, were fused in.")
    if recipe.get("flip"):
        sentences.append("Each image was also predicted mirrored, and the two results were fused.")
    if looks := info.spec.members[0].second_look:
        sentences.append(
            f"A second network (ConvNeXt-Atto), trained on crops round the labelled lesions and the first network's "
            f"findings, judged each finding of {', '.join(looks[0].classes)} again, and the two results were fused."
        )
        sentences += [f"A copy of it, trained further, did the same for {own.classes[0]}." for own in looks[1:]]
    if recipe.get("final"):
        sentences.append("The final weights were kept.")
    elif info.best:
        sentences.append(f"The weights of step {info.best['step']}, the best on val, were kept.")
    return sentences


def _scoring(assessment: Assessment, about: Mapping[str, Any]) -> list[str]:
    sentences = [f"Scores are on {about['images']} images of {about['data']} ({about['split']})."]
    sentences += [f"We left out {count} more, as {REASONS[why]}." for why, count in about["left_out"].items()]
    if about["thresholds"]:
        sentences.append(f"Each class's threshold was chosen {about['thresholds']}.")
    if about["match_iou"]:
        sentences.append(
            f"A lesion counted as found by a box of its class with an IoU of {about['match_iou']:g} or more."
        )
    elif assessment.task == SEMANTIC:
        sentences.append("A lesion counted as found when a quarter of it was marked.")
    cases = "An image, patient or tooth" if "teeth" in about else "An image or patient"
    if assessment.task in LOCALISING:
        sentences.append(f"{cases} was positive if it had any lesion of the class.")
    unit = "patients" if about["unit"] == "patient" else "images, since patients were unknown"
    sentences.append(
        f"95% intervals are expanded percentile intervals from {about['resamples']:,} bootstrap resamples of {unit}; "
        f"for a proportion with fewer than {ENOUGH} {about['unit']}s on one side, Clopper-Pearson intervals on the "
        "effective sample size."
    )
    if assessment.subgroups:
        sentences.append("Differences between subgroups have MOVER intervals, Bonferroni-corrected for their number.")
    return sentences


def methods(assessment: Assessment, about: Mapping[str, Any]) -> str:
    info = assessment.described
    if not info or not info.recipe:
        sentences = ["The model, or its predictions, came as a file that does not describe the training."]
    else:
        sentences = _model(info)
        if assessment.folds:
            sentences.append(
                f"In {about['folds']}-fold cross-validation, each image was predicted by the model that had not been "
                "trained on it, and these predictions were pooled. What follows tells of the first fold."
            )
        elif assessment.members:
            sentences.append(
                f"{len(assessment.members)} runs predicted as an ensemble. What follows tells of the first."
            )
        sentences += _training(info)
    return " ".join(sentences + _scoring(assessment, about))
