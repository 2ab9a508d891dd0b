"""Training and predicting with whole models, on random weights."""

from functools import partial
from itertools import repeat

import torch
import transformers
from detectron2.engine import SimpleTrainer
from detectron2.utils.events import EventStorage
from large_images import drawn_record
from timing import Contest, predicting, recipe, require, take_step
from transformers.models.deformable_detr.modeling_deformable_detr import MultiScaleDeformableAttention

from dinodental.config import load_project
from dinodental.data import drawn
from dinodental.data.loading.batches import Batches
from dinodental.modeling.depthwise import DepthwiseConv2d
from dinodental.modeling.precision import has_fast_bf16
from dinodental.training.building import build_network
from dinodental.training.task import get_task
from dinodental.training.trainer import Trainer

PRECISION = "bf16" if has_fast_bf16(torch.device("cpu")) else "fp32, as this CPU has no fast bf16"
SIZES = {"MIN_SIZE_TRAIN": [512], "MAX_SIZE_TRAIN": 768, "MIN_SIZE_TEST": 512, "MAX_SIZE_TEST": 768}
MASK_RCNN = "dinodental/mask_rcnn_dinov3_s_lora"


def training_step() -> Contest:
    cfg = recipe(MASK_RCNN, "instance", 2, INPUT=SIZES, SOLVER={"IMS_PER_BATCH": 1, "BASE_LR": 0})
    stock = cfg.clone()
    stock.MODEL.ROI_HEADS.NAME = "StandardROIHeads"
    network, reference = build_network(cfg), build_network(stock)
    reference.load_state_dict(network.state_dict())
    batches = Batches(cfg, [drawn_record((768, 512))], drawn.CLASSES, get_task("instance").targets)
    trainer, batch = Trainer(cfg, network, batches), batches[0]
    simple = SimpleTrainer(
        reference, repeat(batch), torch.optim.AdamW([p for p in reference.parameters() if p.requires_grad], 0)
    )
    trainer.loader, trainer.storage = repeat(batch), EventStorage()

    def losses(model: torch.nn.Module) -> torch.Tensor:
        torch.manual_seed(0)
        with EventStorage(), torch.no_grad():
            return torch.stack(list(model(batch).values()))

    def baseline() -> None:
        with EventStorage():
            simple.run_step()

    require(torch.allclose(losses(network), losses(reference), rtol=1e-3, atol=1e-4), "the fp32 losses")
    return Contest(partial(take_step, trainer), baseline, 5, f"one image a step; ours in {PRECISION}")


def depthwise() -> Contest:
    cfg = recipe("fast", "instance", 2, INPUT=SIZES, SOLVER={"BASE_LR": 0})
    batches = Batches(cfg, [drawn_record((768, 512))], drawn.CLASSES, get_task("instance").targets)
    ours, baseline = (Trainer(cfg, build_network(cfg), batches) for _ in range(2))
    for module in baseline.model.modules():
        if isinstance(module, DepthwiseConv2d):
            module.__class__ = torch.nn.Conv2d  # type: ignore[assignment]
    for trainer in (ours, baseline):
        trainer.loader, trainer.storage = repeat(batches[0]), EventStorage()
    return Contest(partial(take_step, ours), partial(take_step, baseline), 5, f"both in {PRECISION}")


def attention() -> Contest:
    """The encoder's, at 800 x 800: each position samples a few cells around itself."""
    torch.manual_seed(0)
    module, shapes = load_project("caries_detr").attention, [(100, 100), (50, 50), (25, 25), (13, 13)]
    levels = module.Levels.of([torch.empty(1, 1, *shape) for shape in shapes], torch.tensor([[800.0, 800]]))
    count = levels.centres.shape[1]
    places = levels.centres[:, :, None, None, None] + 2 * torch.randn(1, count, 8, 4, 4, 2) / levels.grid[:, None]
    values, weights, stock = (
        torch.randn(1, count, 8, 32),
        torch.rand(1, count, 8, 4, 4),
        MultiScaleDeformableAttention(),
    )

    def ours() -> torch.Tensor:
        return module.sample_levels(values, shapes, places, weights)

    def baseline() -> torch.Tensor:
        return stock(values, torch.tensor(shapes), shapes, None, places, weights, 64)

    require(torch.allclose(ours(), baseline(), atol=1e-3), "the sums")
    return Contest(ours, baseline, 9)


def detr() -> Contest:
    cfg, image = recipe("caries-detr", "detect", 9), torch.randint(256, (3, 800, 800), dtype=torch.uint8)
    model = predicting(cfg, build_network(cfg), list("123456789"))
    pixels = image.permute(1, 2, 0).numpy()
    backbone = transformers.ResNetConfig(out_features=["stage2", "stage3", "stage4"])
    sizes = {"num_queries": 900, "encoder_ffn_dim": 2048, "decoder_ffn_dim": 2048, "num_labels": 9}
    settings = transformers.DeformableDetrConfig(
        backbone_config=backbone, two_stage=True, with_box_refine=True, two_stage_num_proposals=900, **sizes
    )
    stock = transformers.DeformableDetrForObjectDetection(settings).eval()
    counts = [sum(p.numel() for p in own.parameters()) / 1e6 for own in (build_network(cfg), stock)]
    note = f"{counts[0]:.1f} M and {counts[1]:.1f} M parameters; ours in {PRECISION}"
    return Contest(lambda: model.backends[0](pixels), torch.no_grad()(lambda: stock(image[None] / 255)), 5, note)


def adapters() -> Contest:
    """A linear head, so that nearly all the time is the encoder's."""
    cfg, image = (
        recipe("dinodental/linear_dinov3_s_lora", "classify", 2),
        torch.randint(256, (512, 512, 3), dtype=torch.uint8).numpy(),
    )
    plain = cfg.clone()
    plain.MODEL.ENCODER.TUNING = "frozen"
    adapted, bare = build_network(cfg), build_network(plain)
    bare.load_state_dict(
        {key.replace(".base_layer", ""): v for key, v in adapted.state_dict().items() if "lora_" not in key}
    )
    ours, baseline = predicting(cfg, adapted, ["a", "b"]), predicting(plain, bare, ["a", "b"])
    first, second = (own.backends[0](image)["probabilities"] for own in (ours, baseline))
    require(abs(first - second).max() < 1e-6, "the probabilities")
    return Contest(lambda: ours.backends[0](image), lambda: baseline.backends[0](image), 41)
