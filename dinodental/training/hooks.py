"""Validation, logging and progress, as hooks of the trainer."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from detectron2.engine import HookBase
from detectron2.utils import comm
from detectron2.utils.events import EventWriter, JSONWriter
from detectron2.utils.file_io import PathManager

from dinodental.console import duration, progress, say
from dinodental.errors import UserError
from dinodental.evaluation.evaluator import Headline, Scores
from dinodental.modeling.saved import save_weights
from dinodental.run import Run, RunInfo
from dinodental.training.checkpoints import is_due
from dinodental.training.events import TensorBoardWriter, event_file

LOG_PERIOD = 20


class Validation(HookBase):
    """Calls ``validate`` each period and at the end. At a new best, keeps the weights and calls ``keep``.

    ``validate`` runs on every device and returns the scores on the main one.
    """

    def __init__(
        self,
        run: Run,
        info: RunInfo,
        period: int,
        validate: Callable[[], Scores],
        headline: Headline,
        keep: Callable[[Scores], None],
    ) -> None:
        self.run, self.info, self.period = run, info, period
        self.validate, self.headline, self.keep = validate, headline, keep

    def after_step(self) -> None:
        if not is_due(self.trainer, self.period):
            return
        self.trainer.model.eval()
        scores = self.validate()
        self.trainer.model.train()
        if not comm.is_main_process():
            return
        defined = {
            f"{g}/{k}": value for g, values in scores.items() for k, value in values.items() if isinstance(value, float)
        }
        self.trainer.storage.put_scalars(**defined, smoothing_hint=False)
        score, best, done = self.headline.of(scores), self.info.best, self.trainer.iter + 1
        # On a tie, or with nothing to score, the longer-trained weights win.
        is_best = best is None or self.headline.reaches(score, best["score"])
        if is_best:
            self.info.best = {"step": done, "score": score}
            save_weights(self.trainer.model, self.run.best_weights)
            self.keep(scores)
            self.run.save_info(self.info)
        epoch, epochs = (math.ceil(n / self.trainer.schedule.steps_per_epoch) for n in (done, self.trainer.max_iter))
        mark = "  (best so far)" if is_best else ""
        say(f"Epoch {epoch}/{epochs} (step {done}): val {self.headline.text(scores)}{mark}")


class Logging(HookBase):
    """Writes Detectron2's ``metrics.json`` and TensorBoard events, every few steps and at each of the periods."""

    def __init__(self, run: Run, periods: tuple[int, ...]) -> None:
        self.run, self.periods = run, periods
        self.writers: dict[Path, EventWriter] = {}

    def before_train(self) -> None:
        PathManager.set_logging(False)  # iopath's telemetry has nowhere to go, and prints a traceback to say so
        metrics, events = self.run.metrics, event_file(self.run.folder)
        with _writing(metrics):
            self.writers[metrics] = JSONWriter(str(metrics), LOG_PERIOD)
        with _writing(events):
            self.writers[events] = TensorBoardWriter(events, LOG_PERIOD)

    def after_step(self) -> None:
        if is_due(self.trainer, LOG_PERIOD, *self.periods):
            for path, writer in self.writers.items():
                with _writing(path):
                    writer.write()

    def after_train(self) -> None:
        for writer in self.writers.values():
            with suppress(OSError):  # a full disk has been reported by now
                writer.close()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{path}: cannot be written ({error.strerror}). Make room, and add --resume.") from None


class Progress(HookBase):
    """Shows the steps, the loss and the time left. With ``advice``, says after two steps how long it will all take."""

    def __init__(self, advice: str | None = None) -> None:
        self.advice = advice
        self.stack = ExitStack()

    def before_train(self) -> None:
        self.update = self.stack.enter_context(progress("Training", self.trainer.max_iter, self.trainer.start_iter))

    def before_step(self) -> None:
        self.step_began = time.monotonic()

    def after_step(self) -> None:
        trainer = self.trainer
        if self.advice and trainer.iter == min(trainer.start_iter + 1, trainer.max_iter - 1):
            left = (time.monotonic() - self.step_began) * (trainer.max_iter - trainer.iter)
            say(f"Training will take about {duration(left)} on this CPU, and validation adds to that. {self.advice}")
        self.update(trainer.iter + 1, f"loss {trainer.storage.history('total_loss').median(LOG_PERIOD):.3f}")

    def after_train(self) -> None:
        self.stack.close()
