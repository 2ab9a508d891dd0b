"""Joins the clinic's parts to the app. Their files lie in the workspace's ``.clinic`` folder."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path

from fastapi import APIRouter
from pydantic import BaseModel

from dinodental.arguments.serving import ServeArguments
from dinodental.console import say, warn
from dinodental.errors import UserError
from dinodental.images.exact import read_exact
from dinodental.inference.dicom_results import DicomResults
from dinodental.outputs.dicom.source import read_source
from dinodental.reporting.canvas import Picture
from dinodental.server.background import Problems, repeating
from dinodental.server.clinic.inbox import Inbox
from dinodental.server.clinic.outbox import TITLE, Archive, Outbox
from dinodental.server.clinic.watching import Watcher
from dinodental.server.examining import Examiner
from dinodental.server.serving import Serving
from dinodental.server.worker import Worker
from dinodental.workspace.storage import Workspace

FOLDER = ".clinic"


class ClinicState(BaseModel):
    delays: list[str]  # which results wait in the outbox, and why
    problems: list[str]  # what could not be examined


def check_options(arguments: ServeArguments, workspace: Path) -> None:
    if arguments.send:
        Archive.parse(arguments.send)
        if not arguments.watch and arguments.dicom_port is None:
            warn("--send: results are sent only for images that come by --watch or --dicom-port.")
    if arguments.dicom_from and arguments.dicom_port is None:
        raise UserError("--dicom-from: lists who may send to --dicom-port. Give that too.")
    if arguments.watch:
        watched, kept = Path(arguments.watch).resolve(), workspace.resolve()
        if not watched.is_dir():
            raise UserError(f"--watch {arguments.watch}: there is no such folder. Check the path, or mount the share.")
        if kept.is_relative_to(watched) or watched.is_relative_to(kept):
            raise UserError(f"--watch {arguments.watch}: overlaps the workspace {workspace}. Keep the two apart.")


@lru_cache(1)
def _results_of(examiner: Examiner) -> DicomResults:
    return DicomResults(examiner.charting, examiner.run, examiner.arguments.teeth)


class Clinic:
    def __init__(self, serving: Serving, workspace: Workspace, worker: Worker) -> None:
        self.serving, self.workspace, self.worker = serving, workspace, worker
        self.folder, self.problems = workspace.folder / FOLDER, Problems()
        self.inbox = Inbox(self.folder / "inbox", self.examine, self.problems)
        self.outbox = Outbox(self.folder / "outbox")
        self.sends = False  # whether there is an archive to send results to

    def examine(self, path: Path, name: str) -> None:
        """Adds the image to the workspace and its results to the outbox, in turn with the page's own work."""
        self.worker.thread.submit(self._examine, path, name).result()

    def _examine(self, path: Path, name: str) -> None:
        image, examiner = read_exact(path, name), self.serving.examiner
        if not (examiner and self.sends and image.facts.dicom):
            self.workspace.add(image, self.serving.proposals)
            return
        predicted = examiner.charting.predict(image)  # also for pixels that the workspace has, in another study
        self.workspace.add(image, lambda image: examiner.proposals(image, predicted))
        self.outbox.put(_results_of(examiner).of(read_source(path, image.facts), Picture.of(image.pixels), *predicted))

    def routes(self) -> APIRouter:
        """``web/app/clinic.js`` is the other side."""
        router = APIRouter(include_in_schema=False)

        @router.get("/clinic")
        def state() -> ClinicState:
            return ClinicState(delays=self.outbox.delays(), problems=self.problems.messages())

        return router

    @contextmanager
    def running(self, arguments: ServeArguments) -> Iterator[None]:
        """Starts what the arguments ask for. Images that were received before a restart are examined in any case."""
        with ExitStack() as parts:
            if arguments.send and self.serving.examiner:
                self.sends = bool(_results_of(self.serving.examiner))  # which refuses a model that it cannot report
                self._send(parts, Archive.parse(arguments.send))
            else:
                self.outbox.obstacle = "The server was started without --send."
            parts.enter_context(repeating(self.inbox.examine_next, self.inbox.filled))
            if arguments.dicom_port is not None:
                self._receive(parts, arguments.dicom_port, list(arguments.dicom_from or ()))
            if arguments.watch:
                watched = Path(arguments.watch).absolute()
                watcher = Watcher(watched, self.folder / "watched.txt", self.examine, self.problems)
                parts.enter_context(repeating(watcher.step))
                say(f"Watching {arguments.watch} for images.")
            yield

    def _send(self, parts: ExitStack, archive: Archive) -> None:
        from dinodental.server.clinic.sending import Sender

        parts.enter_context(repeating(Sender(self.outbox, archive).send_next, self.outbox.filled))
        say(f"Sending results to {archive}.")

    def _receive(self, parts: ExitStack, port: int, senders: list[str]) -> None:
        from dinodental.server.clinic.receiving import LOOPBACK, addresses_of, receiving

        for sender in senders:
            if not addresses_of(sender):
                warn(f"--dicom-from {sender}: no computer has that name now, so it cannot send until one has.")
        port = parts.enter_context(receiving(self.inbox, "0.0.0.0" if senders else LOOPBACK, port, senders))
        say(f"Receiving DICOM as {TITLE} on port {port}, from {', '.join(['this computer', *senders])}.")
