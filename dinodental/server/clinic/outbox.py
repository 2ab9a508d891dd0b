"""Results, from the moment that they are made until the archive has them."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pydicom import Dataset, uid

from dinodental.errors import UserError
from dinodental.outputs.dicom.source import KINDS, save_result
from dinodental.server.clinic.spool import Spool

TITLE = "DINODENTAL"  # our application entity's
RESULT_CLASSES = (
    uid.SecondaryCaptureImageStorage,
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.ComprehensiveSRStorage,
)


class Archive(NamedTuple):
    title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Archive":
        match = re.fullmatch(r"((?! )[ -\[\]-~]{1,16})@(\[[\w:]+\]|[\w.-]+):(\d{1,5})", text, re.ASCII)
        if not match or not 0 < int(match[3]) < 1 << 16:
            raise UserError(
                f"--send {text}: should be TITLE@HOST:PORT, such as ORTHANC@pacs:4242. A title has up to 16 letters."
            )
        return cls(match[1], match[2].strip("[]"), int(match[3]))

    def __str__(self) -> str:
        return f"{self.title}@{self.host}:{self.port}"


class Outbox(Spool):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.obstacle = ""  # why nothing can be sent, if so
        self.refusals: dict[Path, str] = {}  # why the archive did not take a file

    def put(self, results: Mapping[str, Dataset]) -> None:
        with self.adding() as folder:
            for kind, result in results.items():
                save_result(result, folder / f"{kind}-{result.SOPInstanceUID}.dcm")

    def delays(self) -> list[str]:
        """A sentence for each reason that results wait for. Those that are simply next in turn have none."""
        waiting: dict[str, Counter[str]] = {}
        for path in self.files():
            if reason := self.obstacle or self.refusals.get(path):
                waiting.setdefault(reason, Counter())[KINDS.get(path.name.partition("-")[0], "file")] += 1
        return [
            f"Not yet sent: {', '.join(f'{n} {kind}{"s" * (n > 1)}' for kind, n in counts.items())}. {reason}"
            for reason, counts in waiting.items()
        ]
