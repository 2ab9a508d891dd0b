"""What the user sees while work goes on: results on standard output, warnings and progress on standard error."""

import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

PLAIN_PERIOD = 20.0  # seconds between progress lines where there is no terminal


def say(message: str) -> None:
    print(message, flush=True)


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress(title: str, total: int, start: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Yields ``update(done, note)``, which shows a bar on a terminal and a line now and then elsewhere."""
    if sys.stderr.isatty():
        columns = (TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        note_column = TextColumn("{task.description}", markup=False)
        with Progress(
            *columns, note_column, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
        ) as bar:
            task = bar.add_task("", total=total, completed=start)
            yield lambda done, note: bar.update(task, completed=done, description=note)
        return
    began = shown = time.monotonic()

    def update(done: int, note: str) -> None:
        nonlocal shown
        now = time.monotonic()
        if now - shown >= PLAIN_PERIOD:
            shown = now
            left = (now - began) / (done - start) * (total - done)
            print(f"{title} {done}/{total}, {duration(left)} left  {note}".rstrip(), file=sys.stderr, flush=True)

    yield update


def track[T](items: Collection[T], title: str) -> Iterator[T]:
    with progress(title, len(items)) as update:
        for done, item in enumerate(items, 1):
            yield item
            update(done, "")
