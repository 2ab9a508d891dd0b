"""Each model learns a few drawn images by heart. Caries-DETR's test is with the project's."""

import json
import shutil

import pytest
from helpers import train_tiny

SETTINGS = {
    "MODEL.PYRAMID": {"CHANNELS": 16, "DETAIL_CHANNELS": 16},
    "MODEL.ROI_BOX_HEAD.FC_DIM": 64,
    "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 48,
    "MODEL.RPN": {
        "PRE_NMS_TOPK_TRAIN": 40,
        "PRE_NMS_TOPK_TEST": 40,
        "POST_NMS_TOPK_TEST": 60,
        "POST_NMS_TOPK_TRAIN": 60,
    },
    "MODEL.ROI_MASK_HEAD.POOLER_RESOLUTION": 7,
    "MODEL.SEM_SEG_HEAD.CONVS_DIM": 16,
    "INPUT": {"RANDOM_FLIP": "none", "SCALE_RANGE": [1, 1], "INTENSITY": 0},
    "SOLVER": {"WARMUP_ITERS": 10, "BASE_LR": 8e-3, "AMP.ENABLED": False},
    "TEST.EVAL_PERIOD": 1000,
}


@pytest.mark.parametrize(
    ("task", "steps", "scores"),
    [
        ("instance", 100, {"bbox": ["AP50"], "segm": ["AP50"]}),
        ("semantic", 80, {"sem_seg": ["Dice-Tooth", "Dice-Caries"]}),
    ],
)
def test_a_small_model_overfits_two_images(tmp_path, mouths, task, steps, scores):
    data = shutil.copytree(mouths(), tmp_path / "set", ignore=shutil.ignore_patterns("val", "mouth00[2-9].*"))
    shutil.copytree(data / "train", data / "val")
    run = train_tiny(
        data,
        tmp_path / "run",
        SETTINGS | {"SOLVER.MAX_ITER": steps},
        task=task,
        config="quick",
        size=160,
        keep_leaks=True,
    )
    reached = json.loads((run / "val/scores.json").read_text())
    assert min(reached[group][key] for group, keys in scores.items() for key in keys) > 80
