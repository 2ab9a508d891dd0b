"""Joins the loop's parts to the app. ``web/app/models.js`` is the other side of its routes."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Body

from dinodental.arguments.serving import ServeArguments
from dinodental.console import warn
from dinodental.errors import UserError, require_detectron2
from dinodental.images.reading import read_pixels
from dinodental.server.background import repeating
from dinodental.server.loop.models import RECIPE, Models
from dinodental.server.loop.ordering import suggested
from dinodental.server.serving import Serving
from dinodental.server.worker import Worker
from dinodental.structures.reviews import Entry
from dinodental.workspace.storage import Workspace

IDLE_SECONDS = 2.0
OPEN_SECONDS = 5.0  # after a window last said that it shows an image, for which that keeps its proposals
BATCH = 20  # images that are gone through before the list is read again
FEWEST_DESCRIBED, MOST_DESCRIBED = 20, 2000  # fewer will all be labelled, and more are sampled


class Loop:
    def __init__(self, serving: Serving, workspace: Workspace, worker: Worker, arguments: ServeArguments) -> None:
        self.serving, self.workspace, self.worker, self.arguments = serving, workspace, worker, arguments
        self.models = Models(serving, workspace, arguments)
        self.features: dict[str, np.ndarray] = {}
        self.waiting, self.problem = 0, ""  # the images that the background has yet to do, and why it cannot
        self._open: dict[str, float] = {}
        self._failed: set[str] = set()
        self._describe: Callable[[np.ndarray], np.ndarray] | None = None
        self._encoder = ""  # its name, which that of a cached file has
        self._idle_at: object = None
        self._is_closing = False

    def note_open(self, key: str) -> None:
        now = time.monotonic()
        self._open = {own: seen for own, seen in self._open.items() if seen > now - OPEN_SECONDS} | {key: now}

    def _is_open(self, key: str) -> bool:
        return self._open.get(key, -OPEN_SECONDS) > time.monotonic() - OPEN_SECONDS

    def _due(self, model: str) -> list[Entry]:
        """With a model, the untouched images that lack its proposals; a workspace that does not train keeps any that
        it has. With none, the images that lack their features."""
        trains = self.workspace.description.trains
        entries = [own for own in self.workspace.entries() if "damage" not in own and own["id"] not in self._failed]
        if model:
            due = (own for own in entries if not own["touched"] and own["model"] != model)
            return sorted((own for own in due if trains or not own["model"]), key=lambda own: own["id"])
        learnt = sorted((own for own in entries if not own["yardstick"]), key=lambda own: own["id"])
        if not trains or self.problem or len(learnt) < FEWEST_DESCRIBED:
            return []
        return [own for own in learnt[:MOST_DESCRIBED] if own["id"] not in self.features]

    def _features_of(self, key: str) -> np.ndarray:
        thumbnail = self.workspace.thumbnail(key)
        with suppress(OSError, ValueError, EOFError):
            return np.load(thumbnail.with_suffix(f".{self._encoder}.npy"))
        assert self._describe
        features = self._describe(read_pixels(thumbnail))
        with suppress(OSError):  # it is only a cache
            np.save(thumbnail.with_suffix(f".{self._encoder}.npy"), features)
        return features

    def _load_encoder(self) -> None:
        require_detectron2("Choosing varied images needs PyTorch")
        from dinodental.config import find_config, load_config
        from dinodental.modeling.describing import describer

        cfg = load_config(find_config(self.models.recipe()[0] or RECIPE, self.workspace.description.task or ""))
        self._encoder = "".join(filter(str.isalnum, cfg.MODEL.ENCODER.NAME))[-40:]
        self._describe = describer(cfg, self.arguments.device)

    def catch_up(self) -> float:
        """A step for a background thread. Proposals take their turn with the uploads, one image at a time."""
        examiner, cursor = self.serving.examiner, self.workspace.cursor()
        if (state := (examiner, cursor, self.workspace.description)) == self._idle_at:
            return IDLE_SECONDS
        due = self._due(examiner.credit if examiner else "")
        self._idle_at = None if due else state
        due = [own for own in due if not (examiner and own["model"] and self._is_open(own["id"]))]
        self.waiting = len(due)
        if examiner or not due:
            self._describe = None
        elif not self._describe:
            try:
                self._load_encoder()
            except UserError as error:
                self.problem = f"The images are suggested in a random order. {error}"
                warn(self.problem)
                return 0
        for key in (entry["id"] for entry in due[:BATCH]):
            if self.serving.examiner is not examiner or self._is_closing:
                break
            try:
                if examiner:
                    self.worker.thread.submit(self.workspace.propose_anew, key, self.serving.proposals).result()
                else:
                    self.features[key] = self._features_of(key)
            except UserError:  # it is damaged or gone, which the page tells of
                self._failed.add(key)
        return 0 if due else IDLE_SECONDS

    def state(self) -> dict[str, Any]:
        ledger, description = self.models.ledger, self.workspace.description
        recipe, start = self.models.recipe()
        models = [
            model.model_dump(mode="json", exclude={"path"}) | {"fits": model.fits(description)}
            for model in ledger.models
        ]
        return {
            "trains": description.trains,
            "counts": self.models.counts(),
            "obstacle": self.models.obstacle(),
            "recipe": recipe and Path(recipe).name,
            "start": start and start.name,
            "in_use": ledger.in_use,
            "models": models,
            "training": ledger.training and ledger.training.model_dump(),
            "progress": self.models.progress(),
            "waiting": self.waiting,
            "problem": "" if self.serving.examiner else self.problem,
        }

    def routes(self) -> APIRouter:
        router = APIRouter(include_in_schema=False)
        router.add_api_route("/models", self.state)
        router.add_api_route("/yardstick", self.workspace.start_yardstick, methods=["POST"], status_code=204)
        router.add_api_route("/training/stop", self.models.stop, methods=["POST"], status_code=204)
        router.add_api_route("/training", self.models.discard, methods=["DELETE"], status_code=204)

        @router.post("/training", status_code=204)
        def train(steps: Annotated[int | None, Body(embed=True, ge=1, le=10**7)] = None) -> None:
            self.models.train(steps)

        @router.post("/models/use", status_code=204)
        def use(name: Annotated[str, Body(embed=True)]) -> None:
            self.models.use(name)

        @router.get("/next")
        def next_images() -> list[str]:
            examiner = self.serving.examiner
            return suggested(self.workspace.entries(), dict(self.features), examiner.credit if examiner else "")

        return router

    @contextmanager
    def running(self) -> Iterator[None]:
        try:
            with repeating(self.models.watch), repeating(self.catch_up):
                try:
                    yield
                finally:
                    self._is_closing = True
        finally:
            self.models.let_go()
