"""A training method says what a step learns from, beyond the labelled images. There is one trainer for all of them."""

from typing import Any

from torch import Tensor, nn

from dinodental.data.loading.batches import Batches, Sample


class Method:
    """As it stands, it is plain supervised training."""

    def second_stage(self, steps: int) -> int:
        """The step at which a second stage begins, with a schedule of its own; 0 if there is none."""
        return 0

    def prepare(self, step: int, steps: int, batches: Batches) -> bool:
        """Called on every device between steps. Returns whether it has changed the batches to come."""
        return False

    def losses(self, network: nn.Module, samples: list[Sample]) -> dict[str, Tensor]:
        return network(samples)

    def state(self) -> dict[str, Any]:
        """Tensors and plain values, which go into the checkpoint."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Takes what ``state`` gave."""
