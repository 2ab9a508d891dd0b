import pytest
from helpers import REPOSITORY, TASKS, config, refused, write

from dinodental.config import dump_config, find_config, load_config

SHIPPED = sorted((REPOSITORY / "configs").glob("*/*.yaml"))
SHIPPED = [path for path in SHIPPED if path.parent.name != "benchmarks"]


def test_every_shipped_config_loads_and_survives_being_saved(tmp_path):
    assert len(SHIPPED) >= 51
    for path in SHIPPED:
        cfg = load_config(path)
        assert load_config(write(tmp_path / "saved.yaml", dump_config(cfg))) == cfg
    for recipe in ("quick", "default", "dinodental"):
        assert all(task in load_config(find_config(recipe, task)).TASKS for task in TASKS)


def test_the_papers_recipes():
    detection, semantic, linear = (
        load_config(find_config("dinodental", t)) for t in ("detect", "semantic", "classify")
    )
    assert (detection.INPUT.MAX_SIZE_TRAIN, *detection.INPUT.MIN_SIZE_TRAIN) == (1333, 800)
    assert [detection.SOLVER[key] for key in ("IMS_PER_BATCH", "EPOCHS", "BASE_LR", "WARMUP_EPOCHS")] == [
        4,
        12,
        3e-4,
        1,
    ]
    assert [semantic.SOLVER[key] for key in ("IMS_PER_BATCH", "MAX_ITER", "BASE_LR")] == [4, 20000, 3e-4]
    assert (semantic.INPUT.CROP.SIZE, semantic.INPUT.SCALE_RANGE) == ((1024, 1024), (0.5, 2))
    assert semantic.MODEL.SEM_SEG_HEAD.DICE_WEIGHT == semantic.INPUT.CROP.FOREGROUND == 0
    assert [linear.SOLVER[key] for key in ("IMS_PER_BATCH", "EPOCHS", "BASE_LR")] == [16, 50, 1e-4]


def test_values_take_the_type_of_their_default():
    values = {"SOLVER.BASE_LR": "1", "SOLVER.AMP.ENABLED": "false", "OUTPUT_DIR": 2024, "DATASETS.TRAIN": "foo"}
    cfg = config(
        {**values, "DATASETS.TEST": "('a', 'b')", "INPUT.MIN_SIZE_TRAIN": "640", "MODEL.ENCODER.ARGS.depth": "2"}
    )
    assert (cfg.SOLVER.BASE_LR, cfg.SOLVER.AMP.ENABLED, cfg.OUTPUT_DIR) == (1.0, False, "2024")
    assert (cfg.DATASETS.TRAIN, cfg.DATASETS.TEST, cfg.INPUT.MIN_SIZE_TRAIN) == (("foo",), ("a", "b"), (640,))
    assert cfg.MODEL.ENCODER.ARGS == {"depth": 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SOLVER:\n  BASE_RL: 1", "SOLVER.BASE_RL is not a config key. Did you mean SOLVER.BASE_LR"),
        ("SOLVER:\n  EPOCHS: many", "EPOCHS cannot be 'many'"),
        ("SOLVER:\n  EPOCHS: 0", "at least 1"),
        ("SOLVER:\n  STEPS: [5]", "does not use"),
        ("MODEL:\n  ENCODER:\n    TUNING: lorra", "Choose from"),
        ("SEED: 1\nSEED: 2", "line 2: SEED is given twice"),
        ("_BASE_: mine.yaml", "its own _BASE_"),
        ("_BASE_: gone.yaml", "_BASE_ gone.yaml"),
        ("", "holds none"),
        ("SEED: !!python/object/apply:eval ['1 + 1']", "Python tags"),
        ("".join(f"k{n}: &k{n} [{f'*k{n - 1},' * 9 if n else 1}]\n" for n in range(12)), "aliases"),
    ],
)
def test_a_faulty_config_is_named(tmp_path, text, message):
    with refused(f"mine.yaml: .*{message}"):
        load_config(write(tmp_path / "mine.yaml", text))


def test_a_users_file_can_build_on_a_shipped_one(tmp_path):
    cfg = load_config(write(tmp_path / "mine.yaml", "_BASE_: quick/instance.yaml\nSEED: 5"))
    assert (cfg.MODEL.ENCODER.NAME, cfg.SEED) == ("dinov2-s", 5)
    with refused("Did you mean quick"):
        find_config("quik", "detect")
