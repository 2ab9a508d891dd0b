"""Received images, from the moment that they are acknowledged until they have been examined."""

import hashlib
import threading
import time
from collections.abc import Callable
from pathlib import Path

from dinodental.errors import UserError
from dinodental.files import replacing
from dinodental.images.reading import read_image
from dinodental.outputs.dicom.source import is_own_result, read_source
from dinodental.server.background import Problems, explain
from dinodental.server.clinic.spool import Spool

type Examine = Callable[[Path, str], None]  # takes a file and the name to show it by; doing it twice does no harm


class Unusable(UserError):
    """A received file that could never be examined."""


class Inbox(Spool):
    def __init__(self, folder: Path, examine: Examine, problems: Problems) -> None:
        super().__init__(folder)
        self.examine, self.problems = examine, problems
        self._decoding = threading.Lock()  # so that memory holds one decoded image, however many arrive

    def put(self, content: bytes, name: str) -> None:
        """Returns once the file is on disk. It is decoded first, so that its sender learns if it is damaged."""
        with self._decoding, self.adding() as folder:
            arriving = folder / ".arriving.dcm"
            with replacing(arriving, private=True) as temporary:
                temporary.write_bytes(content)
            try:
                if not is_own_result(arriving):
                    read_source(arriving, read_image(arriving).facts)
                    digest = hashlib.sha256(content).hexdigest()[:12]
                    arriving.replace(folder / f"{time.strftime('%Y-%m-%d %H.%M.%S')} {digest}.dcm")
            except UserError as error:
                raise Unusable(explain(error, arriving, name)) from None
            finally:
                arriving.unlink(missing_ok=True)

    def examine_next(self) -> float:
        """A file is deleted only once it has been examined."""
        files, pause = self.due()
        if not files:
            return pause
        path, name = files[0], f"received/{files[0].name}"
        try:
            self.examine(path, name)
        except Exception as error:
            self.postpone(path)
            self.problems.note(path, explain(error, path, name))
        else:
            self.remove(path)
            self.problems.clear(path)
        return 0
