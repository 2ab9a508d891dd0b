"""The exceptions that a user is meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class UserError(Exception):
    """A fault in the input. The message is a line or two that name the file and the cure."""


class DeviceMemoryError(MemoryError):
    """A backend's GPU has run out of memory."""


class Stopped(KeyboardInterrupt):
    """A training that a signal ended, once its checkpoint was written."""

    def __init__(self, message: str, signal: int) -> None:
        super().__init__(message)
        self.signal = signal


def suggestion(word: str, choices: Iterable[str]) -> str:
    """`` Did you mean X?`` for the nearest choice, or nothing when none is near."""
    folded = {choice.casefold(): choice for choice in choices}
    near = get_close_matches(word.casefold(), folded, n=1)
    return f" Did you mean {folded[near[0]]}?" if near else ""


def some(names: Iterable[object], limit: int = 3) -> str:
    """The first few of ``names``, and a count of the rest."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")


def require_detectron2(need: str = "") -> None:
    """``need`` says what cannot be done with the light wheel, which has no PyTorch either."""
    if find_spec("torch") is None:
        need = need or "Only predict, serve and load on an ONNX file work without PyTorch"
        raise UserError(f"{need}. Install the full dinodental, with `make install` in a clone; see docs/install.md.")
    if find_spec("detectron2") is None:
        raise UserError(
            "Detectron2 is not installed, and it is not on PyPI.\n"
            "Get it from conda-forge, or run `python tools/install_detectron2.py` in a clone; see docs/install.md."
        )
