"""The model in use, which another may take over from while the server runs."""

from dataclasses import dataclass

from dinodental.api.loading import load
from dinodental.arguments.serving import ServeArguments
from dinodental.errors import UserError
from dinodental.inference.charting import require_teeth
from dinodental.server.examining import Examiner
from dinodental.structures.images import DentalImage
from dinodental.teeth.numbers import fdi_numbers
from dinodental.workspace.proposals import Proposals, unexamined


@dataclass
class Serving:
    examiner: Examiner | None

    def proposals(self, image: DentalImage) -> Proposals:
        examiner = self.examiner
        return examiner.proposals(image) if examiner else unexamined(image)


def open_examiner(arguments: ServeArguments) -> Examiner:
    model = load(arguments.run or "", device=arguments.device, backbone=arguments.backbone)
    if not model.classes:
        raise UserError(f"{arguments.run}: is a pre-training, which finds nothing. Train from it, and serve that run.")
    model = model.with_views(arguments.tiles, arguments.flip)
    teeth = model if model.finds_teeth else None
    if arguments.teeth:
        teeth = load(arguments.teeth, device=arguments.device, backbone=arguments.backbone)
    require_teeth(model, teeth, arguments.run or "", arguments.teeth)
    if teeth and teeth is not model and fdi_numbers(model.classes):
        raise UserError(f"--teeth: {arguments.run} numbers the teeth itself. Leave --teeth out.")
    return Examiner(model, teeth, arguments)
