"""Making a folder ready to be a workspace."""

from pathlib import Path

from dinodental.errors import UserError, some
from dinodental.files import write_json
from dinodental.workspace.classes import FORMAT_VERSION, Description
from dinodental.workspace.format import BACKUPS, DESCRIPTION, IMAGES, REVIEWS, THUMBNAILS, read_description

PRIVATE = 0o700


def _make_private(folder: Path) -> None:
    """Only the owner may enter the workspace's folders. A link is left alone, since it leads out of them."""
    try:
        for own in (folder, *(folder / name for name in (IMAGES, REVIEWS, THUMBNAILS, BACKUPS))):
            own.mkdir(PRIVATE, parents=True, exist_ok=True)
        for own in (folder, *(path for path in folder.iterdir() if path.is_dir() and not path.is_symlink())):
            own.chmod(PRIVATE)
    except OSError as error:
        raise UserError(
            f"{folder}: cannot be made private ({error.strerror}). Choose a --workspace of your own."
        ) from None


def prepare(folder: Path, wanted: Description | None) -> Description:
    """A model may go on in any workspace that has its task and all its classes, or that has none as yet."""
    if not (folder / DESCRIPTION).exists():
        write_json(folder / DESCRIPTION, (wanted or Description()).model_dump())
    own = read_description(folder)
    if wanted and own.task is None:
        write_json(folder / DESCRIPTION, (own := wanted).model_dump())
    if wanted and (own.task != wanted.task or not set(wanted.names) <= set(own.names)):
        raise UserError(
            f"{folder}: is a {own.task} workspace of {some(own.names)}, and this is a {wanted.task} run "
            f"of {some(wanted.names)}. Choose another --workspace; `train` can join the two."
        )
    if own.format_version < FORMAT_VERSION:  # first, so that an older dinodental never meets a newer file
        own.format_version = FORMAT_VERSION
        write_json(folder / DESCRIPTION, own.model_dump())
    _make_private(folder)
    return own
