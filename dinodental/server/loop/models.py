"""A workspace's models: starting and watching a training, and putting a model into use."""

import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dinodental.arguments.serving import ServeArguments
from dinodental.console import say, warn
from dinodental.errors import UserError, require_detectron2
from dinodental.files import listed, read_json
from dinodental.run import Run, find_run
from dinodental.server.examining import Examiner
from dinodental.server.loop import job
from dinodental.server.loop.ledger import KnownModel, Ledger, Outcome, Training
from dinodental.server.serving import Serving, open_examiner
from dinodental.workspace.format import MODELS, read_checked
from dinodental.workspace.storage import Invalid, Workspace

RECIPE = "quick"  # unless --config, or the model in use, has another
FEWEST_TRAINED, FEWEST_JUDGED = 2, 1  # signed images
RESTARTS = 2  # of a process that was killed; one that runs out of memory would be killed for ever
WATCH_SECONDS = 0.5
# A few yardstick images can give a class a threshold near 0, and rejecting all that it finds is more work than drawing.
PROPOSED_FROM = 0.4


class Models:
    def __init__(self, serving: Serving, workspace: Workspace, arguments: ServeArguments) -> None:
        self.serving, self.workspace, self.arguments = serving, workspace, arguments
        self.folder, self.ledger = workspace.folder / MODELS, Ledger.read(workspace.folder)
        self._lock, self._restarts = threading.RLock(), 0
        self._process: subprocess.Popen[bytes] | None = None
        self._take_up(serving.examiner)

    def _take_up(self, given: Examiner | None) -> None:
        """A run that `serve` is given is in use, unless one of the workspace's own has taken over from it before."""
        chosen, path = self.ledger.named(self.ledger.in_use), str(find_run(given.run).absolute()) if given else None
        known = next((model for model in self.ledger.models if path and model.path == path), None)
        if given and not known:
            name = given.name + "*" * sum(model.name.rstrip("*") == given.name for model in self.ledger.models)
            known = KnownModel(name=name, task=given.model.task, classes=given.model.classes, path=path)
            self.ledger.models, chosen = [*self.ledger.models, known], known
        self.ledger.in_use = known.name if known else ""
        if chosen and chosen is not known and not (chosen.path and given) and chosen.fits(self.workspace.description):
            try:
                self.serving.examiner, self.ledger.in_use = self._opened(chosen), chosen.name
                say(f"The model in use is {chosen.name}, as before. The page's Models can change that.")
            except UserError as error:  # which must not keep people from their labels
                warn(f"{chosen.name} was in use, and is not now. {error}")

    def _opened(self, model: KnownModel) -> Examiner:
        examiner = open_examiner(replace(self.arguments, run=model.location(self.workspace.folder)))
        if model.trained:
            examiner.propose_only_from(PROPOSED_FROM)
        return examiner

    def _save(self) -> None:
        self.ledger.write(self.workspace.folder)

    def use(self, name: str) -> None:
        with self._lock:
            if not (model := self.ledger.named(name)):
                raise Invalid(f"The workspace has no model {name}.")
            if not model.fits(self.workspace.description):
                raise Invalid(f"{name} has classes that have been renamed or merged since. Train a new model.")
            self.serving.examiner, self.ledger.in_use = self._opened(model), name
            self._save()

    def is_own_in_use(self) -> bool:
        model = self.ledger.named(self.ledger.in_use)
        return bool(model and not model.path)

    def drop_if_unfit(self) -> None:
        """After a renaming, the model in use would propose a class that is gone."""
        with self._lock:
            if (model := self.ledger.named(self.ledger.in_use)) and not model.fits(self.workspace.description):
                self.serving.examiner, self.ledger.in_use = None, ""
                self._save()

    def recipe(self) -> tuple[str | None, KnownModel | None]:
        """That of the next training, and the model that it starts from, which is the one in use if it has that too."""
        model, config = self.ledger.named(self.ledger.in_use), self.arguments.config
        if not (model and Run(model.location(self.workspace.folder)).exists()):  # an exported file cannot be trained on
            model = None
        if config and Path(config).is_file():
            config = Path(config).absolute()
        recipe = str(config) if config else model.recipe if model else RECIPE
        return recipe, model if model and model.recipe == recipe else None

    def counts(self) -> dict[str, int]:
        entries = self.workspace.entries()
        judged = sum(bool(entry["reviewed"] and entry.get("yardstick")) for entry in entries)
        return {
            "labelled": sum(bool(entry["reviewed"]) for entry in entries) - judged,
            "yardstick": judged,
            "unlabelled": sum(not (entry["reviewed"] or entry.get("yardstick")) for entry in entries),
        }

    def obstacle(self) -> str:
        """Why no training can start, if so."""
        try:
            require_detectron2("Training needs PyTorch")
        except UserError as error:
            return str(error)
        if not self.workspace.description.trains:
            return "This workspace has no yardstick yet."
        if (counts := self.counts())["labelled"] < FEWEST_TRAINED or counts["yardstick"] < FEWEST_JUDGED:
            return f"Sign at least {FEWEST_TRAINED} images to learn from, and {FEWEST_JUDGED} of the yardstick."
        return ""

    def train(self, steps: int | None) -> None:
        """Starts a training, or goes on with one that was stopped or has failed."""
        with self._lock:
            if why := self.obstacle():
                raise Invalid(why)
            if self.ledger.training:
                self.ledger.training.state, self.ledger.training.error = "running", ""
            else:
                recipe, start = self.recipe()
                names = (f"model-{number}" for number in range(1, sys.maxsize))
                name = next(own for own in names if not (self.ledger.named(own) or (self.folder / own).exists()))
                self.ledger.training = Training(
                    name=name, recipe=recipe, steps=steps, start=start.name if start else None
                )
            self._restarts = 0
            self._save()

    def stop(self) -> None:
        with self._lock:
            if self.ledger.training and self.ledger.training.state == "running":
                self.ledger.training.state = "stopped"
                self._save()
            self.let_go()

    def let_go(self) -> None:
        """Has the process stop at a checkpoint. The ledger stays as it is, so a restarted server goes on with it."""
        if (process := self._process) and process.stdin:
            process.stdin.close()

    def discard(self) -> None:
        with self._lock:
            if not (training := self.ledger.training) or training.state == "running" or self._process:
                raise Invalid("Only a training that has stopped can be discarded.")
            self.ledger.training = None
            self._save()
            shutil.rmtree(self.folder / training.name, ignore_errors=True)

    def progress(self) -> dict[str, Any] | None:
        """None unless the process lives."""
        if not self._process:
            return None
        with suppress(UserError):
            return read_json(self.folder / job.PROGRESS)
        return {"title": "Starting", "done": 0, "total": 0, "left": 0}

    def watch(self) -> float:
        """A step for a background thread: it starts the process that the ledger calls for, and takes its outcome."""
        with self._lock:
            process, training = self._process, self.ledger.training
            if process and process.poll() is None:
                return WATCH_SECONDS
            self._process = None
            if not training:
                return WATCH_SECONDS
            path = self.folder / job.OUTCOME
            outcome = read_checked(Outcome, path) if path.exists() else None
            if outcome and outcome.name == training.name:
                self._finish(training, outcome)
            elif training.state == "running":
                if process and process.stdin and not process.stdin.closed:
                    self._restarts += 1
                if self._restarts <= RESTARTS:
                    self._start()
                else:
                    self._finish(training, Outcome(name="", error=f"It keeps breaking off. {job.LOG} may tell why."))
            if outcome:
                path.unlink()
        return WATCH_SECONDS

    def _start(self) -> None:
        backbones = listed(self.arguments.backbone)
        command = [sys.executable, "-P", "-m", job.__name__, self.workspace.folder.absolute(), self.arguments.device]
        (self.folder / job.PROGRESS).unlink(missing_ok=True)
        with (self.folder / job.LOG).open("ab") as log:
            self._process = subprocess.Popen(
                list(map(str, [*command, *backbones])),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C in the server's terminal reaches it through its input, and only once
            )

    def _finish(self, training: Training, outcome: Outcome) -> None:
        """The better model takes over, unless someone has chosen another than its rival meanwhile."""
        if not (model := outcome.model):
            training.state, training.error = "failed", outcome.error
            return self._save()
        self.ledger.models, self.ledger.training = [*self.ledger.models, model], None
        if model.judgement and model.judgement.verdict == "b" and model.judgement.against == self.ledger.in_use:
            try:
                return self.use(model.name)
            except UserError as error:
                warn(str(error))
        self._save()
