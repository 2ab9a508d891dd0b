"""What the user sees while work goes on: results on standard output, warnings and progress on standard error."""

import os
import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

FIRST_LINE, PLAIN_PERIOD = 2.0, 20.0  # seconds until and between progress lines, where there is no terminal
_recordings: list[list[str]] = []  # the warnings of each `recording_warnings` block that is open
_reporters: list[Callable[[str, int, int, float], None]] = []


def _speaks() -> bool:
    """Of the processes of one training, only the first does."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank() == 0
    return os.environ.get("RANK", "0") == "0" or "TORCHELASTIC_RUN_ID" not in os.environ


def say(message: str) -> None:
    if _speaks():
        print(message, flush=True)


def warn(message: str) -> None:
    """Prints a warning. While warnings are recorded, one that has been printed is not repeated."""
    if message in recorded_warnings():
        return
    if _recordings:
        _recordings[-1].append(message)
    if _speaks():
        print(f"Warning: {message}", file=sys.stderr, flush=True)


@contextmanager
def recording_warnings(earlier: Iterable[str] = ()) -> Iterator[None]:
    """Keeps the warnings of a command, so that its report can show them. It also serves as a decorator."""
    _recordings.append(list(earlier))
    try:
        yield
    finally:
        _recordings.pop()


def recorded_warnings() -> list[str]:
    return list(_recordings[-1]) if _recordings else []


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(title: str, total: int, start: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Yields ``update(done, note)``, which shows a bar on a terminal and a line now and then elsewhere."""
    if sys.stderr.isatty() and _speaks():
        columns = (TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        note_column = TextColumn("{task.description}", markup=False)
        with Progress(
            *columns, note_column, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
        ) as bar:
            task = bar.add_task("", total=total, completed=start)
            yield lambda done, note: bar.update(task, completed=done, description=note)
        return
    began = time.monotonic()
    shown = began + FIRST_LINE - PLAIN_PERIOD

    def update(done: int, note: str) -> None:
        nonlocal shown
        now = time.monotonic()
        left = (now - began) / max(1, done - start) * (total - done)
        for report in _reporters:
            report(title, done, total, left)
        if now - shown >= PLAIN_PERIOD and _speaks():
            shown = now
            print(f"{title} {done}/{total}, {duration(left)} left  {note}".rstrip(), file=sys.stderr, flush=True)

    yield update


@contextmanager
def reporting_progress(report: Callable[[str, int, int, float], None]) -> Iterator[None]:
    """Where there is no terminal, ``report`` gets each step's title, count, total and the seconds left."""
    _reporters.append(report)
    try:
        yield
    finally:
        _reporters.remove(report)


def track[T](items: Collection[T], title: str) -> Iterator[T]:
    with progress(title, len(items)) as update:
        for done, item in enumerate(items, 1):
            yield item
            update(done, "")
