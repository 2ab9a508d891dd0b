"""Running out of memory: what training tries by itself, and what is left for the user to try."""

import torch
from detectron2.config import CfgNode

from dinodental.console import warn
from dinodental.errors import UserError
from dinodental.modeling.encoder import Encoder

# From the allocators that raise a plain RuntimeError: Apple's and CUDA's own, the CPU's on Unix and Windows, cuBLAS's.
SIGNS = ("out of memory", "allocate memory", "not enough memory", "ALLOC_FAILED")


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(sign in str(error) for sign in SIGNS)


class MemorySaver:
    """Trades time for memory, in ways that leave the batch as it is."""

    def __init__(self, cfg: CfgNode, encoder: Encoder) -> None:
        self.encoder, self.pieces, self.recomputes = encoder, cfg.SOLVER.ACCUMULATE, cfg.SOLVER.RECOMPUTE
        encoder.economise(self.recomputes, cfg.SOLVER.COMPILE)

    def save_more(self, images: int) -> bool:
        """Smaller pieces of a device's ``images``, and after that RECOMPUTE. False when nothing is left to try."""
        if self.pieces < images:
            self.pieces = min(2 * self.pieces, images)
            warn(f"a batch does not fit in memory, so each is now taken in {self.pieces} pieces.")
            return True
        if self.recomputes or self.encoder.tuning == "frozen":  # which keeps no activations
            return False
        try:
            self.encoder.economise(True, False)
        except UserError:  # timm cannot, for this encoder
            return False
        self.recomputes = True
        warn("one image does not fit in memory, so the encoder now recomputes its activations (SOLVER.RECOMPUTE).")
        return True

    def exhausted(self, step: int) -> UserError:
        tried = "one image at a time and SOLVER.RECOMPUTE" if self.recomputes else "one image at a time"
        return UserError(f"Step {step} ran out of memory even with {tried}, so no --batch would fit.\n{self._cure()}")

    def outside_the_passes(self, step: int) -> UserError:
        return UserError(
            f"Step {step} ran out of memory in loading images, updating the weights or validating.\n{self._cure()}"
        )

    def _cure(self) -> str:
        lighter = "" if self.encoder.tuning == "frozen" else ", or --tuning frozen"
        return (
            "Free some memory or take a larger device, and add --resume; or start anew, in another --out, with a "
            f"smaller --size or --backbone{lighter}."
        )
