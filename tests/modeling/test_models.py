from math import log

import pytest
import torch
from detectron2.layers import ShapeSpec
from detectron2.modeling import META_ARCH_REGISTRY, build_backbone
from detectron2.structures import Boxes, Instances
from detectron2.utils.events import EventStorage
from helpers import TASKS, TINY_HEADS, TINY_VIT, config, read, refused

from dinodental.config import find_config, load_config
from dinodental.data.loading.batches import Batches
from dinodental.modeling import precision
from dinodental.modeling.roi_heads import IouAwareOutputLayers, MultiLabelOutputLayers, nearest_by_class
from dinodental.modeling.saved import find_encoder
from dinodental.modeling.upernet import dice_loss
from dinodental.training.building import build_network
from dinodental.training.task import get_task
from dinodental.training.trainer import Trainer

VIT = {"embed_dim": 32, "depth": 2, "num_heads": 2}
SWIN = {"embed_dim": 8, "depths": [2, 2, 2, 2], "num_heads": [1, 1, 2, 2]}
RESNET = {"layers": [1, 1, 1, 1], "channels": [16, 16, 32, 32]}
FAMILIES = {
    "dinov3-s": TINY_VIT,
    "dinov3-s+": TINY_VIT,
    "dinov2-s": TINY_VIT,
    "vit-b": VIT,
    "augreg-l": VIT,
    "mae-b": VIT,
    "deit-b": VIT,
    "deit3-b": TINY_VIT,
    "beit-b": VIT,
    "uniperceiver-b": VIT,
    "mscan-t": {"dims": [8, 8, 16, 16], "depths": [1, 1, 1, 1]},
    "swin-b": SWIN,
    "swinv2-b": SWIN,
    "twins-s": {"embed_dims": [8, 16, 16, 32], "depths": [2, 2, 2, 2], "num_heads": [1, 1, 2, 2]},
    "poolformer-s12": {},
    "resnet50": RESNET,
    "resnext101": {**RESNET, "cardinality": 2, "base_width": 16},
    "resnest101": RESNET,
    "convnext-b": {"dims": [8, 16, 16, 32], "depths": [1, 1, 1, 1]},
    "regnetx_002": {},
    "test_efficientnet": {},
    "hrnet_w18_small": {},
}


def model_config(task, name, args, **more):
    encoder = {"NAME": name, "WEIGHTS": "random", "ARGS": args}
    sizes = {"MIN_SIZE_TRAIN": [70], "MAX_SIZE_TRAIN": 100}
    cfg = config(
        {**TINY_HEADS, "TASK": task, "MODEL.ENCODER": encoder, "INPUT": sizes, "SOLVER.IMS_PER_BATCH": 2, **more}
    )
    cfg.MODEL.META_ARCHITECTURE = get_task(task).architecture
    get_task(task).configure(cfg, 2)
    return cfg


def step(cfg, records):
    network = build_network(cfg)
    for name, parameter in network.named_parameters():
        if "norm" in name:  # an untrained SwinV2 has them at zero, which shuts its blocks off
            parameter.data += 0.1
    trainer = Trainer(cfg, network, Batches(cfg, records, ["Tooth", "Caries"], get_task(cfg.TASK).targets))
    trainer.loader = trainer.batches.load(range(1), 0)
    with EventStorage() as trainer.storage:
        trainer.run_step()
    assert [name for name, p in network.named_parameters() if p.requires_grad and p.grad is None] == []
    return network


@pytest.fixture(scope="module")
def records(mouths):
    return {task: read(mouths(task)).splits["train"] for task in TASKS}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_trains_on_every_task(records, name, task):
    encoder = find_encoder(step(model_config(task, name, FAMILIES[name]), records[task]))[1]
    trained = {key: p for key, p in encoder.named_parameters() if p.requires_grad}
    assert any(p.grad.any() for p in trained.values())
    adapters = [key for key, _ in encoder.named_parameters() if "lora_" in key]
    assert not adapters or adapters == list(trained)  # none was found unused and frozen


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("tuning", ["frozen", "finetune", "lora"])
def test_every_tuning_mode_trains_what_it_should(records, task, tuning):
    cfg = model_config(
        task, "dinov3-s", TINY_VIT, **{"MODEL.ENCODER.TUNING": tuning, "MODEL.PYRAMID.DETAIL_CHANNELS": 8}
    )
    for key, parameter in find_encoder(step(cfg, records[task]))[1].named_parameters():
        assert parameter.requires_grad == {"frozen": False, "finetune": True, "lora": "lora_" in key}[tuning]
        assert "lora_B" not in key or parameter.grad.any()


@pytest.mark.parametrize("task", ["detect", "instance", "semantic", "multilabel"])
def test_a_batch_of_healthy_images_trains(records, task):
    network = step(model_config(task, "dinov3-s", TINY_VIT), [record.relabel({}) for record in records[task]])
    assert all(parameter.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize("name", ["dinov3-s", "dinov2-s", "resnet50", "hrnet_w18_small"])
def test_the_probe_sees_each_pass_once_with_channels_last(name):
    encoder, widths = build_backbone(model_config("detect", name, FAMILIES[name])).encoder, []
    encoder.probe.register_forward_hook(lambda module, inputs, output: widths.append(output.shape[-1]))
    encoder.maps(torch.zeros(1, 3, 64, 96))
    encoder.pooled(torch.zeros(1, 3, 64, 96))
    assert widths == [encoder.channels[2], encoder.width]


def test_a_cnn_refuses_lora():
    with refused("resnet50 has none"):
        build_network(model_config("detect", "resnet50", RESNET, **{"MODEL.ENCODER.TUNING": "lora"}))


@pytest.mark.parametrize("name", ["dinov3-s", "dinov2-s", "resnet50", "swin-b"])
def test_any_size_gives_exact_strides(name):
    backbone = build_backbone(model_config("detect", name, FAMILIES[name]))
    features = backbone(torch.zeros(1, 3, 117, 61))
    assert {key: tuple(value.shape[1:]) for key, value in features.items()} == {
        key: (16, 128 // shape.stride, max(1, 64 // shape.stride)) for key, shape in backbone.output_shape().items()
    }


@pytest.mark.parametrize(("name", "task"), [("upernet-fpn", "semantic"), ("mask-rcnn-fpn", "instance")])
def test_an_fpn_on_a_vit_trains_and_passes_the_deepest_map_to_every_level(records, name, task):
    assert load_config(find_config(name, task)).MODEL.PYRAMID.FPN
    neck = step(model_config(task, "dinov3-s", TINY_VIT, **{"MODEL.PYRAMID.FPN": True}), records[task]).backbone.neck
    maps = [torch.randn(1, 32, 4, 6, requires_grad=True) for _ in range(4)]
    levels = neck(maps, torch.zeros(1, 3, 64, 96))
    assert [tuple(level.shape[2:]) for level in levels] == [(16, 24), (8, 12), (4, 6), (2, 3)]
    for index, level in enumerate(levels):
        gradients = torch.autograd.grad(level.sum(), maps, allow_unused=True, retain_graph=True)
        assert [gradient is not None for gradient in gradients] == [source >= index for source in range(4)]


def test_under_autocast_weights_boxes_scores_and_losses_stay_fp32(records, monkeypatch):
    monkeypatch.setattr(precision, "has_fast_bf16", lambda device: True)
    cfg = model_config("instance", "dinov3-s", TINY_VIT)
    network, samples = (
        build_network(cfg),
        Batches(cfg, records["instance"], ["a", "b"], get_task("instance").targets)[0],
    )
    with precision.autocast(cfg, torch.device("cpu")), EventStorage():
        assert network.backbone.encoder.model.patch_embed(torch.zeros(1, 3, 16, 16)).dtype == torch.bfloat16
        outputs = [*network(samples).values(), *network.backbone(torch.zeros(1, 3, 32, 32)).values()]
        (found,) = network.eval().inference(samples[:1], do_postprocess=False)
    assert {t.dtype for t in (*outputs, found.scores, found.pred_boxes.tensor, *network.parameters())} == {
        torch.float32
    }
    monkeypatch.setattr(precision, "has_fast_bf16", lambda device: False)
    with precision.autocast(cfg, torch.device("cpu")):
        assert not torch.is_autocast_enabled("cpu")


@pytest.mark.parametrize(
    ("size", "encoder", "adapters", "upernet", "linear"),
    [("s", 21.6, 589_824, 5, 5), ("b", 85.6, 1_179_648, 6, 10), ("l", 303.1, 3_145_728, 6, 14)],
)
def test_parameter_counts_are_the_papers(size, encoder, adapters, upernet, linear):
    def counts(model, task, tuning):
        cfg = load_config(find_config(f"dinodental/{model}_dinov3_{size}_{tuning}", task))
        cfg.MODEL.ENCODER.WEIGHTS = "random"
        get_task(task).configure(cfg, 14 if model == "linear" else 1)
        with torch.device("meta"):
            network = META_ARCH_REGISTRY.get(get_task(task).architecture)(cfg)
        trained = sum(p.numel() for p in network.parameters() if p.requires_grad)
        return sum(p.numel() for p in find_encoder(network)[1].parameters()), trained

    in_encoder, frozen = counts("mask_rcnn", "instance", "frozen")
    assert in_encoder / 1e6 == pytest.approx(encoder, abs=0.1) and frozen == pytest.approx(20e6, rel=0.15)
    assert counts("mask_rcnn", "instance", "lora")[1] - frozen == adapters
    assert counts("upernet", "semantic", "frozen")[1] == pytest.approx(upernet * 1e6, rel=0.15)
    assert counts("linear", "multilabel", "frozen")[1] // 1000 == linear


def test_dice_loss_by_hand():
    logits = torch.tensor([[0.2, 0.6, 0.1], [0.8, 0.4, 0.9], [1e-9] * 3]).log().view(1, 3, 1, 3)
    targets = torch.tensor([[[1, 0, 255]]])
    # Class 1: overlap 0.8, predicted 1.2, true 1. Class 2 is not in the batch, and the third pixel is ignored.
    assert dice_loss(logits, targets, targets != 255).item() == pytest.approx(1 - 2.6 / 3.2)


def test_iou_aware_class_loss_by_hand():
    layers = IouAwareOutputLayers(config({"MODEL.ROI_HEADS.NUM_CLASSES": 1}), ShapeSpec(channels=4))
    proposals = Instances((20, 20), gt_classes=torch.tensor([0, 1]))
    proposals.proposal_boxes = Boxes(torch.tensor([[0.0, 0, 10, 6], [0, 0, 10, 2]]))
    proposals.gt_boxes = Boxes(torch.tensor([[0.0, 0, 10, 10]] * 2))
    with EventStorage():
        losses = layers.losses((torch.tensor([[0.8, 0.2], [0.3, 0.7]]).log(), torch.zeros(2, 4)), [proposals])
    # The object's box has an IoU of 0.6; the second proposal is background, whatever it overlaps.
    assert losses["loss_cls"].item() == pytest.approx(-(0.6 * log(0.8) + 0.4 * log(0.2) + log(0.7)) / 2)


def test_a_soft_label_teaches_a_lower_score_and_moves_its_box_less():
    layers = IouAwareOutputLayers(config({"MODEL.ROI_HEADS.NUM_CLASSES": 1}), ShapeSpec(channels=4))
    proposals = Instances((20, 20), gt_classes=torch.tensor([0, 0]), gt_certainties=torch.tensor([1, 0.25]))
    proposals.proposal_boxes = Boxes(torch.tensor([[0.0, 0, 10, 6]] * 2))
    proposals.gt_boxes = Boxes(torch.tensor([[0.0, 0, 10, 10]] * 2))
    offsets = torch.zeros(2, 4, requires_grad=True)
    with EventStorage():
        losses = layers.losses((torch.tensor([[0.8, 0.2]] * 2).log(), offsets), [proposals])
    assert losses["loss_cls"].item() == pytest.approx(-((0.6 + 0.15) * log(0.8) + (0.4 + 0.85) * log(0.2)) / 2)
    sure, soft = torch.autograd.grad(losses["loss_box_reg"], offsets)[0]
    assert sure.any() and torch.allclose(soft, sure / 4)


@pytest.mark.parametrize("cavity_is_labelled", [True, False])
def test_one_proposal_learns_a_tooth_and_its_cavity_by_hand(cavity_is_labelled):
    layers = MultiLabelOutputLayers(config({"MODEL.ROI_HEADS.NUM_CLASSES": 2}), ShapeSpec(channels=4))
    layers.unknown = torch.tensor([[not cavity_is_labelled, False, False]])
    truth = Instances((20, 20), gt_classes=torch.tensor([0, 1, -1]))  # a cavity, its tooth, and an ignored object
    truth.gt_boxes = Boxes(torch.tensor([[0.0, 0, 10, 5], [0, 0, 10, 10], [0, 0, 10, 8]]))
    proposals = Instances((20, 20), proposal_boxes=Boxes(torch.tensor([[0.0, 0, 10, 8], [12, 12, 20, 20]])))
    known = truth if cavity_is_labelled else truth[1:]
    proposals.class_overlaps, proposals.class_boxes = nearest_by_class(proposals.proposal_boxes, known, 2)
    scores = torch.tensor([[0.3, 0.6, 0.5], [0.1, 0.2, 0.5]])
    losses = layers.losses((scores.logit(), torch.zeros(2, 8)), [proposals])
    tooth, cavity = 0.8 * log(0.6) + 0.2 * log(0.4) + log(0.8), 5 / 8 * log(0.3) + 3 / 8 * log(0.7) + log(0.9)
    assert losses["loss_cls"].item() == pytest.approx(-(tooth + cavity_is_labelled * cavity) / 2)
    assert losses["loss_box_reg"].item() == pytest.approx((0.2 + cavity_is_labelled * 3 / 8) / 2)
    torch.testing.assert_close(layers.predict_probs((scores.logit(), None), [proposals])[0], scores)
