"""Downloading pretrained weights once, and saying truly why that failed."""

import errno
import re
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, HfHubHTTPError, LocalEntryNotFoundError

from dinodental.console import say
from dinodental.errors import UserError

FILE_NAMES = ("model.safetensors", "pytorch_model.bin")
DINOV3_REPOSITORY = r"^facebook/dinov3-|^timm/.*dinov3(_qkvb)?[._](lvd1689m|sat493m)$"
DINOV3_LICENCE = "Meta's DINOv3 License, https://ai.meta.com/resources/models-and-libraries/dinov3-license"
# Meta's repositories, which need its approval, and timm's of the same weights, which need none.
UNGATED = {
    "facebook/dinov3-vits16-pretrain-lvd1689m": "timm/vit_small_patch16_dinov3_qkvb.lvd1689m",
    "facebook/dinov3-vits16plus-pretrain-lvd1689m": "timm/vit_small_plus_patch16_dinov3_qkvb.lvd1689m",
    "facebook/dinov3-vitb16-pretrain-lvd1689m": "timm/vit_base_patch16_dinov3_qkvb.lvd1689m",
    "facebook/dinov3-vitl16-pretrain-lvd1689m": "timm/vit_large_patch16_dinov3_qkvb.lvd1689m",
}
# Weights that are not on Hugging Face. A config can name no other address.
PUBLISHED_FILES = {
    "mscan_tiny": "https://download.openmmlab.com/mmsegmentation/v0.5/pretrain/segnext/mscan_t_20230227-119e8c9f.pth",
    "uniperceiver_base": "https://github.com/czczup/ViT-Adapter/releases/download/v0.3.1/"
    "uni-perceiver-base-L12-H768-224size-torch-pretrained_converted.pth",
    "mocov3": "https://dl.fbaipublicfiles.com/moco-v3/vit-b-300ep/vit-b-300ep.pth.tar",
}
BIOMEDCLIP = "microsoft/BiomedCLIP-PubMedBERT_256-vit_base_patch16_224"
DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)
OR_A_FILE = "or give a downloaded file with --backbone FILE."


def _file_names(repository: str) -> tuple[str, ...]:
    """Those that its weights may have, the preferred one first."""
    return ("open_clip_pytorch_model.bin",) if repository == BIOMEDCLIP else FILE_NAMES


def is_cached(repository: str) -> bool:
    return any(isinstance(try_to_load_from_cache(repository, name), str) for name in _file_names(repository))


def from_hub(repository: str) -> Path:
    if re.search(DINOV3_REPOSITORY, repository) and not is_cached(repository):
        say(f"Downloading {repository}. By using these weights you accept {DINOV3_LICENCE}")
    names = _file_names(repository)
    for name in names:
        try:
            return Path(hf_hub_download(repository, name))
        except Exception as error:  # each HTTP client under huggingface_hub has its own family of errors
            if isinstance(error, LocalEntryNotFoundError) or not isinstance(error, EntryNotFoundError):
                raise UserError(_hub_advice(repository, error)) from error
    raise UserError(f"{repository}: has no {' or '.join(names)}. Give a weight file to --backbone.")


def from_address(address: str) -> Path:
    """Into PyTorch's cache. A name that ends in the start of the file's SHA-256 is checked against it."""
    path = Path(torch.hub.get_dir(), "checkpoints", address.rpartition("/")[2])
    if not path.is_file():
        say(f"Downloading {address}")
        digest = re.search(r"-([0-9a-f]{8})\.pth$", path.name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(address, str(path), digest[1] if digest else None)
        except RuntimeError as error:
            raise UserError(f"{address}: arrived damaged. Try again, {OR_A_FILE}") from error
        except (OSError, HTTPException) as error:
            status = error.code if isinstance(error, HTTPError) else None
            raise UserError(_advice(address, error, status)) from error
    return path


def _hub_advice(repository: str, error: BaseException) -> str:
    if isinstance(error, LocalEntryNotFoundError):  # which says only that the cache could not stand in
        error = error.__cause__ or error
    status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
    if isinstance(error, GatedRepoError) or (repository in UNGATED and status == HTTPStatus.UNAUTHORIZED):
        lines = [f"{repository}: is gated. Ask for access at https://huggingface.co/{repository}; run `hf auth login`."]
        if ungated := UNGATED.get(repository):
            lines.append(f"Or give --backbone {ungated}, which needs no approval. It too is under {DINOV3_LICENCE}")
        return "\n".join(lines)
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND):  # the hub does not tell these apart
        return f"{repository}: does not exist, or is private. Check the name, and your token with `hf auth whoami`."
    return _advice(repository, error, status)


def _advice(source: str, error: BaseException, status: int | None) -> str:
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        return f"{source}: the server has had too many requests (HTTP 429). Wait a few minutes, {OR_A_FILE}"
    if status and status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return f"{source}: the server has a fault (HTTP {status}). Try again later, {OR_A_FILE}"
    if status:
        return f"{source}: the download was refused (HTTP {status}). Check your token and any proxy, {OR_A_FILE}"
    if isinstance(error, OSError) and error.errno in DISK_ERRORS:
        return f"{source}: cannot be saved ({error.strerror}). Set HF_HOME and TORCH_HOME to a folder with room."
    cause = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
    return f"{source}: the server cannot be reached ({cause}). Check the network, {OR_A_FILE}"
