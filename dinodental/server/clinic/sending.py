"""``--send``: delivering the outbox to an archive by C-STORE."""

import socket
from pathlib import Path
from typing import Any

import pydicom
from pydicom import uid
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, STORAGE_SERVICE_CLASS_STATUS, code_to_category

from dinodental.console import warn
from dinodental.server.clinic.outbox import RESULT_CLASSES, TITLE, Archive, Outbox
from dinodental.server.clinic.spool import longer

BATCH = 30  # files in one association
CONNECT_SECONDS = 10


def _send_at_once(event: Any) -> None:
    event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


class Sender:
    def __init__(self, outbox: Outbox, archive: Archive) -> None:
        self.outbox, self.archive, self.entity = outbox, archive, AE(TITLE)
        self.entity.connection_timeout = CONNECT_SECONDS
        for kind in RESULT_CLASSES:
            self.entity.add_requested_context(kind, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
        self._pause = 0.0  # while the archive is away

    def send_next(self) -> float:
        """A file is deleted only once the archive has said that it has it."""
        files, pause = self.outbox.due()
        if not files:
            return pause
        if (association := self._associate()) is None:
            self._pause = longer(self._pause)
            return self._pause
        self._pause = 0
        try:
            for path in files[:BATCH]:
                self._record(path, self._store(association, path))
                if association.accepted_contexts and not association.is_established:
                    break
        finally:
            association.release()
        return 0

    def _associate(self) -> Association | None:
        """None if the archive is away, or will not talk to us."""
        title, host, port = self.archive
        try:
            handlers = [(evt.EVT_CONN_OPEN, _send_at_once)]
            association = self.entity.associate(host, port, ae_title=title, evt_handlers=handlers)  # type: ignore[arg-type]
        except (OSError, UnicodeError):
            obstacle = f"No computer is called {host}."
        else:
            if association.is_established or association.rejected_contexts:
                self.outbox.obstacle = ""
                return association
            obstacle = f"{self.archive} cannot be reached."
            if association.is_rejected:
                obstacle = f"{self.archive} turns us away. Check its title, and that it knows ours, {TITLE}."
        if obstacle != self.outbox.obstacle:
            warn(f"{obstacle} Results wait in {self.outbox.folder}.")
        self.outbox.obstacle = obstacle
        return None

    def _store(self, association: Association, path: Path) -> str:
        """Why the archive does not have the file, or nothing if it has."""
        try:
            result = pydicom.dcmread(path)
            kind = result.SOPClassUID
        except Exception:
            return f"A file in {path.parent} is damaged. Delete it: {path.name}"
        if all(context.abstract_syntax != kind for context in association.accepted_contexts):
            return f"{self.archive} does not take {kind.name}."
        status = association.send_c_store(result).get("Status") if association.is_established else None
        if status is None:
            return f"{self.archive} broke off without an answer."
        if code_to_category(status) in (STATUS_SUCCESS, STATUS_WARNING):
            return ""
        meaning = STORAGE_SERVICE_CLASS_STATUS.get(status, ("", "Failure"))[1]
        return f"{self.archive} answers {status:04X} ({meaning})."

    def _record(self, path: Path, refusal: str) -> None:
        if not refusal:
            self.outbox.remove(path)
            self.outbox.refusals.pop(path, None)
            return
        if refusal not in self.outbox.refusals.values():
            warn(f"{refusal} Results wait in {self.outbox.folder}.")
        self.outbox.refusals[path] = refusal
        self.outbox.postpone(path)
