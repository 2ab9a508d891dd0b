import json

import numpy as np
import pytest
import torch
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.structures import BitMasks, Boxes, Instances
from helpers import DETR, REPOSITORY, TINY, figures, noise, read, refused, train_tiny, write
from safetensors.torch import load_file

import dinodental
from dinodental.api.predicting import predict_folder
from dinodental.api.pretraining import pretrain
from dinodental.config import find_config, load_config, override
from dinodental.training.building import build_network

CONFIGS = sorted(path.stem for path in (REPOSITORY / "configs/caries_detr").glob("*.yaml"))


def network(**switches):
    cfg = load_config(find_config("caries-detr-dinov3", "detect"))
    override(cfg, {**TINY, **DETR, "MODEL.ROI_HEADS.NUM_CLASSES": 2, "MODEL.MASK_ON": True}, "test")
    override(cfg, {"MODEL.CARIES_DETR": switches}, "test")
    torch.manual_seed(0)
    return build_network(cfg)


def sample(width, height, objects=0):
    boxes = Boxes(torch.tensor([[2.0 + n, 3, 20 + n, 25] for n in range(objects)]).view(-1, 4))
    instances = Instances((height, width), gt_boxes=boxes, gt_classes=torch.arange(objects) % 2)
    instances.gt_masks = BitMasks(torch.ones(objects, height, width).tril())
    return {"image": torch.tensor(noise(width, height)).permute(2, 0, 1), "instances": instances}


@pytest.mark.parametrize(
    "switches", [{}, {"TSQI": False, "LDLR": False}, {"BRANCH_READS_ENCODER": True, "PROPOSAL_MATCHES": 3}]
)
@pytest.mark.parametrize(
    "batch",
    [[(96, 64, 2), (50, 70, 3)], [(96, 64, 0), (96, 64, 0)], [(32, 32, 1)], [(32, 32, 1), (128, 96, 0)]],
    ids=["mixed sizes", "no objects", "fewer positions than queries", "fewer in one image"],
)
def test_every_parameter_gets_a_finite_gradient(switches, batch):
    model = network(**switches)
    sum(model([sample(*image) for image in batch]).values()).backward()
    assert [
        n for n, p in model.named_parameters() if p.requires_grad and (p.grad is None or not p.grad.isfinite().all())
    ] == []
    if switches.get("TSQI", True):
        assert model.tsqi.strength.grad != 0 and model.branch.output.weight.grad.any()
    else:
        assert not any(name.startswith(("branch", "tsqi")) for name in model.state_dict())


def test_ldlr_changes_only_the_matching_queries_losses():
    def losses(**switches):
        return network(**switches)([sample(96, 64, 2)])

    plain, zero, weighted = losses(LDLR=False), losses(LDLR_SENSITIVITY=(0, 0, 0)), losses()
    assert zero == plain
    assert [key for key in plain if weighted[key] != plain[key]] == ["loss_class", "loss_l1", "loss_giou"]


@pytest.mark.parametrize("switches", [{}, {"TSQI": False}, {"BRANCH_READS_ENCODER": True, "NMS_IOU": 0.7}])
@pytest.mark.parametrize("size", [(70, 45), (32, 32)])
def test_an_images_findings_do_not_depend_on_its_batch(switches, size):
    model = network(**switches).eval()
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    with torch.no_grad():
        alone, together = (
            model(batch)[0]["instances"] for batch in ([sample(*size)], [sample(*size), sample(130, 160)])
        )
    assert len(alone) > 10
    torch.testing.assert_close(alone.scores, together.scores, atol=1e-5, rtol=0)
    torch.testing.assert_close(alone.pred_masks.sort(0)[0], together.pred_masks.sort(0)[0], atol=1e-3, rtol=0)
    torch.testing.assert_close(
        alone.pred_boxes.tensor.sort(0)[0], together.pred_boxes.tensor.sort(0)[0], atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("name", CONFIGS)
def test_every_config_builds(name):
    cfg = load_config(find_config(f"caries_detr/{name}", "detect"))
    override(cfg, {"MODEL.ENCODER.WEIGHTS": "random", "MODEL.ROI_HEADS.NUM_CLASSES": 9}, "test")
    with torch.device("meta" if cfg.MODEL.META_ARCHITECTURE == "CariesDETR" else "cpu"):
        model = META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)(cfg)
    count = sum(parameter.numel() for parameter in model.parameters())
    assert (
        count == pytest.approx(47e6, rel=0.03) if name.startswith("table1") or name == "caries-detr" else count > 20e6
    )


@pytest.mark.parametrize("name", ["caries-detr", "faster_rcnn", "retinanet", "cascade_rcnn"])
def test_the_papers_models_take_real_steps(tmp_path, mouths, name):
    changes = {"MODEL.ENCODER.WEIGHTS": "random", "SOLVER.MAX_ITER": 2, "DATALOADER.NUM_WORKERS": 0}
    if name != "caries-detr":
        changes |= {**TINY, "MODEL.ENCODER.ARGS": {"layers": [1, 1, 1, 1]}}
    run = dinodental.train(mouths(), tmp_path, config=f"caries_detr/{name}", size=96, batch=1, overrides=changes)
    assert json.loads((run / "metrics.json").read_text())["grad_norm"] > 0
    assert len(dinodental.load(run).predict(noise())) > 0


def test_table_1s_full_row_is_table_2s_model():
    names = "table1_dino_lipp_tsqi_ldlr", "caries-detr"
    row, model = (load_config(find_config(f"caries_detr/{n}", "detect")) for n in names)
    assert row == model


def test_a_small_model_overfits_four_images_and_then_their_masks(tmp_path, mouths):
    """An object is the half of its box below or above the diagonal, by its class: no one shape fits all."""
    for split in ("train", "val"):
        for record in read(mouths()).splits["train"][:4]:
            rows = []
            for number, annotation in enumerate(record.annotations[:9:4]):
                x0, y0, x1, y1 = np.divide(annotation.box, record.size * 2)
                corner = (x1, y0) if number % 2 else (x0, y1)
                rows.append(" ".join(map(str, (number % 2, x0, y0, x1, y1, *corner))) + "\n")
            write(tmp_path / split / "images" / record.path.name, record.path.read_bytes())
            write(tmp_path / split / "labels" / f"{record.path.stem}.txt", "".join(rows))
    model = {**DETR, "MODEL.PYRAMID.CHANNELS": 32, "MODEL.CARIES_DETR.MASK_CHANNELS": 16}
    solver = {"MAX_ITER": 120, "WARMUP_ITERS": 10, "OPTIMIZER": "muon", "BASE_LR": 4e-3, "AMP.ENABLED": False}
    changes = {**model, "SOLVER.LR_SCHEDULER_NAME": "WarmupCosineLR", "SOLVER": solver}
    changes |= {"INPUT.RANDOM_FLIP": "none", "TEST.EVAL_PERIOD": 120}
    run = train_tiny(
        tmp_path, tmp_path / "run", changes, config="caries-detr-dinov3", size=96, batch=4, keep_leaks=True
    )
    assert figures(run / "val")["bbox"]["AP50"] > 90
    changes = {"SOLVER.MAX_ITER": 40, "SOLVER.BASE_LR": 8e-3, "SOLVER.WARMUP_ITERS": 3}
    run = dinodental.train(tmp_path, tmp_path / "masks", init=run, task="instance", overrides=changes, keep_leaks=True)
    assert figures(run / "val")["segm"]["AP75"] > 90


@pytest.mark.parametrize("reads_encoder", [False, True])
def test_pretraining_resumes_draws_and_starts_a_training(tmp_path, mouths, capsys, reads_encoder):
    changes = {**TINY, **DETR, "MODEL.CARIES_DETR.BRANCH_READS_ENCODER": reads_encoder}
    changes["PRETRAIN.IMS_PER_BATCH"] = 3
    pretrain([mouths()], first := tmp_path / "pre", config="caries-detr-quick", size=64, overrides=changes)
    before = load_file(first / "last.safetensors")
    assert "steps of 3 images" in capsys.readouterr().out
    pretrain([mouths()], first, overrides={"SOLVER.MAX_ITER": 4}, resume=True)
    assert "Resuming at step 2" in capsys.readouterr().out and list(first.glob("val/overlays/*.jpg"))
    trained = {
        key.split(".")[0]
        for key, value in load_file(first / "last.safetensors").items()
        if not torch.equal(value, before[key])
    }
    assert trained == {"branch", *(["deformable"] if reads_encoder else [])}

    run = dinodental.train(
        mouths(), tmp_path / "run", init=first, size=64, seed=1, overrides={"SOLVER.MAX_ITER": 1, "SOLVER.BASE_LR": 0}
    )
    out, err = capsys.readouterr()
    assert "lora" in out and "steps of 2 images" in out and "not pre-trained" not in out and "val or test images" in err
    given, taken = load_file(first / "model.safetensors"), load_file(run / "model.safetensors")
    assert all(torch.equal(value, taken[key]) for key, value in given.items() if not key.startswith("features.encoder"))
    with refused("pre-trained for another model"):
        train_tiny(mouths(), tmp_path / "other", init=first, config="quick")


def test_plain_dino_is_not_told_to_pre_train_a_branch(tmp_path, mouths, capsys):
    train_tiny(mouths(), tmp_path / "run", DETR | {"MODEL.CARIES_DETR.TSQI": False}, config="caries-detr-quick")
    assert "not pre-trained" not in capsys.readouterr().out


def test_the_ordinary_commands_serve_it(tmp_path, mouths, runs, capsys):
    run = train_tiny(mouths(), tmp_path / "run", DETR, config="caries-detr-quick")
    assert "not pre-trained" in capsys.readouterr().out
    predict_folder(run, [mouths() / "val"], tmp_path / "out", structure=True)
    assert len(list(tmp_path.glob("out/structure/images/*.jpg"))) == 3
    assert dinodental.evaluate(tmp_path / "out", mouths())["bbox"] == figures(run / "val")["bbox"]
    rules = write(tmp_path / "rules.yaml", "drop: [Tooth]")
    assert dinodental.load(dinodental.train(mouths(), tmp_path / "next", init=run, classes=rules)).classes == ["Caries"]
    with refused("has no structure map"):
        predict_folder(runs(), [mouths()], tmp_path / "other", structure=True)
    with refused("not for semantic"):
        train_tiny(mouths(), tmp_path / "other", config="caries-detr", task="semantic")
    with refused("no project named 'os'"):
        load_config(write(tmp_path / "mine.yaml", "PROJECT: os"))
