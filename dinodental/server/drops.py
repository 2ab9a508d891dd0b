"""Files that are dropped with label files, which are read together as ``add`` reads a folder."""

import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from dinodental.arguments.adding import AddArguments
from dinodental.console import recorded_warnings, recording_warnings
from dinodental.errors import UserError, require_detectron2
from dinodental.workspace.format import plain_name
from dinodental.workspace.proposals import Propose
from dinodental.workspace.storage import Invalid, Workspace

ABANDONED_SECONDS = 3600


class Drops:
    """Each drop's files wait in a private temporary folder. The methods are for one thread at a time."""

    def __init__(self, workspace: Workspace, propose: Propose) -> None:
        self.workspace, self.propose = workspace, propose
        self._folders: dict[str, tuple[TemporaryDirectory[str], float]] = {}  # with the time of the last file

    def put(self, drop: str, file: BinaryIO, name: str) -> None:
        for other in [key for key, (_, last) in self._folders.items() if last < time.monotonic() - ABANDONED_SECONDS]:
            self._folders.pop(other)[0].cleanup()
        folder = self._folders[drop][0] if drop in self._folders else TemporaryDirectory(prefix="dinodental-")
        self._folders[drop] = folder, time.monotonic()
        path = Path(folder.name, plain_name(name))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as copy:
                shutil.copyfileobj(file, copy)
        except OSError as error:
            raise Invalid(f"{plain_name(name)}: cannot be kept for reading ({error.strerror}).") from None

    def add(self, drop: str, count: int, reader: str) -> dict[str, Any]:
        """What became of each image. If no file has labels, nothing is added. ``count`` files were sent."""
        with self._folders.pop(drop)[0] if drop in self._folders else TemporaryDirectory() as name:
            folder = Path(name)

            def plain(text: str) -> str:
                return text.replace(f"{folder}/", "").replace(str(folder), "The drop")

            if sum(path.is_file() for path in folder.rglob("*")) != count:  # an image without its labels is healthy
                raise Invalid("Some files did not arrive, or share a name. Drop them again.")
            try:
                with recording_warnings():
                    images = [own | {"note": plain(own["note"])} for own in self._added(folder, reader)]
                    return {"images": images, "warnings": list(map(plain, recorded_warnings()))}
            except UserError as error:
                raise Invalid(plain(str(error))) from None

    def _added(self, folder: Path, reader: str) -> list[dict[str, Any]]:
        require_detectron2()
        from dinodental.api.adding import add_to, has_labels, read_incoming

        arguments = AddArguments(folder, workspace=self.workspace.folder)
        if not has_labels(arguments):
            return []
        incoming = read_incoming(arguments)
        for record in (*incoming.dataset.records, *incoming.bare):
            if not all(
                path.resolve().is_relative_to(folder.resolve()) for path in (record.path, (record.mask or record).path)
            ):
                raise UserError("The labels name images that were not dropped with them. Use `dinodental add`.")
        signed = AddArguments(folder, workspace=self.workspace.folder, reader=reader)
        return [own._asdict() for own in add_to(self.workspace, incoming, signed, self.propose)]
