"""What a model makes of an image, on its way into a workspace."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dinodental.structures.images import DentalImage
from dinodental.structures.reviews import Review
from dinodental.teeth.sides import Sides
from dinodental.workspace.stored import Marks


class Proposals(NamedTuple):
    """What a model makes of an image, as ``StoredImage`` describes it."""

    model: str
    message: str
    doubt: float
    review: Review
    teeth_message: str = ""
    sides: Sides | None = None

    def as_stored(self) -> dict[str, Any]:
        facts = self._asdict()
        review = facts.pop("review")
        return facts | {"proposals": Marks(teeth=review.teeth, findings=review.findings)}


type Propose = Callable[[DentalImage], Proposals]


def unexamined(image: DentalImage) -> Proposals:
    """Stands in where there is no model."""
    return Proposals("", "", 0, Review())
