"""Finding and reading weight files. Reading one never runs code."""

import hashlib
import pickle
import re
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file

from dinodental.errors import UserError

type Weights = dict[str, torch.Tensor]

FILE_NAMES = ("model.safetensors", "pytorch_model.bin")


def is_repository(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", name)) and not name.endswith((".safetensors", ".pth", ".pt", ".bin"))


def locate(source: str) -> Path:
    """The local file for a path, a folder or a Hugging Face repository, which is downloaded once."""
    path = Path(source)
    for file in (path, *(path / name for name in FILE_NAMES)):
        if file.is_file():
            return file
    if path.is_dir():
        raise UserError(f"{source}: holds no {' or '.join(FILE_NAMES)}. Give the weight file itself to --backbone.")
    if not is_repository(source):
        raise UserError(f"{source}: there is no such weight file. Give its present place with --backbone FILE.")
    for name in FILE_NAMES:
        try:
            return Path(hf_hub_download(source, name))
        except Exception as error:  # each HTTP client under huggingface_hub has its own family of errors
            if not isinstance(error, EntryNotFoundError) or isinstance(error, LocalEntryNotFoundError):
                raise UserError(_download_advice(source)) from error
    raise UserError(f"{source}: the repository has no {' or '.join(FILE_NAMES)}. Give a weight file to --backbone.")


def _download_advice(repository: str) -> str:
    if "dinov3" in repository:
        return (
            f"{repository}: the download was refused or failed. DINOv3 is gated: ask for access at "
            f"https://huggingface.co/{repository} and run `hf auth login`.\n"
            "Or give a downloaded file with --backbone FILE, or use --backbone dinov2-s, which needs no access."
        )
    return (
        f"{repository}: could not be downloaded from huggingface.co. Check the name and the network, "
        "or give a downloaded file with --backbone FILE."
    )


def read_weights(path: Path) -> Weights:
    """The tensors of a safetensors or PyTorch file, out of the wrapper that training scripts put around them."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UserError(
            f"{path}: holds more than tensors, and loading it could run code. Save it as safetensors."
        ) from None
    except (SafetensorError, OSError, RuntimeError, EOFError, LookupError, ValueError):
        raise UserError(f"{path}: is missing, damaged or not a weight file. Copy or download it again.") from None
    for wrapper in ("teacher", "model", "state_dict"):
        content = content.get(wrapper, content) if isinstance(content, dict) else content
    if not isinstance(content, dict) or not all(isinstance(value, torch.Tensor) for value in content.values()):
        raise UserError(f"{path}: is not a mapping from names to tensors. Save the model's state_dict().")
    return content


def digest_weights(weights: Weights) -> str:
    """A SHA-256 of the values alone, which is the same whichever file and key layout they came from."""
    tensors = (tensor for tensor in weights.values() if tensor.is_floating_point())
    digests = sorted(hashlib.sha256(tensor.float().contiguous().numpy()).digest() for tensor in tensors)
    return hashlib.sha256(b"".join(digests)).hexdigest()
