"""The ``--out`` folder of a report, in which a command replaces only the files that it wrote itself.

Each command keeps a hidden list of its files with their digests. A file that has been edited since is the user's.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from dinodental.errors import UserError
from dinodental.files import file_digest, read_json, write_json
from dinodental.outputs.results_folder import files_in, move


def _list_file(out: Path, command: str) -> Path:
    return out / f".{command}.files.json"


def _own_files(out: Path, command: str) -> dict[str, str]:
    """The digests of the files that the command wrote and that are unchanged. A damaged list vouches for none."""
    try:
        listed = [(name, digest) for name, digest in read_json(_list_file(out, command))]
        inside = [(name, digest) for name, digest in listed if (out / name).resolve().is_relative_to(out.resolve())]
        return {name: digest for name, digest in inside if (out / name).is_file() and file_digest(out / name) == digest}
    except (UserError, TypeError, ValueError):
        return {}


def require_room(out: Path, command: str, names: Iterable[str]) -> None:
    """Refuses if writing any of these files would replace one that is not the command's own."""
    own = _own_files(out, command)
    for name in names:
        if os.path.lexists(out / name) and name not in own:
            raise UserError(
                f"{out / name}: would be overwritten, but `{command}` did not write it, or it was edited since. "
                "Move it, or choose another --out."
            )


@contextmanager
def writing_report(out: Path, command: str) -> Iterator[Path]:
    """Yields an empty folder. What the block writes there then takes the place of the command's earlier files."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=out) as temporary:
            yield (folder := Path(temporary))
            new, earlier = {name: file_digest(folder / name) for name in files_in(folder)}, _own_files(out, command)
            require_room(out, command, new)
            write_json(_list_file(out, command), [*earlier.items(), *new.items()], indent=None)  # in case of a kill
            for name in earlier.keys() - new.keys():
                (out / name).unlink()
            for name in new:
                move(folder / name, out / name)
            write_json(_list_file(out, command), list(new.items()), indent=None)
    except OSError as error:
        raise UserError(f"{out}: cannot be written ({error.strerror}). Choose another --out.") from None
