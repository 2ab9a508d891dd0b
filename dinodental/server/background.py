"""What the server's background parts share: a thread that repeats a step, and a list of problems."""

import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dinodental.console import warn
from dinodental.errors import UserError

RETRY_SECONDS = 30.0  # after a failure that may pass, such as a full disk
STOP_SECONDS = 10.0  # for the step in hand; a step can be cut off at any point without loss
MOST_PROBLEMS = 100

type Step = Callable[[], float]  # does a little work, and returns the seconds until there may be more


@contextmanager
def repeating(step: Step, wake: threading.Event | None = None) -> Iterator[None]:
    """Repeats the step in a thread until the block ends. Setting ``wake`` cuts a pause short."""
    stopped, pause = threading.Event(), wake or threading.Event()

    def repeat() -> None:
        while not stopped.is_set():
            try:
                seconds = step()
            except Exception:  # a service must outlive a fault
                traceback.print_exc()
                seconds = RETRY_SECONDS
            if pause.wait(seconds):
                pause.clear()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        pause.set()
        thread.join(STOP_SECONDS)


class Problems:
    """The newest messages about what could not be examined, for the page. Each is also printed once."""

    def __init__(self) -> None:
        self._messages: dict[object, str] = {}
        self._lock = threading.Lock()

    def note(self, subject: object, message: str) -> None:
        with self._lock:
            if self._messages.get(subject) != message:
                warn(message)
            self._messages[subject] = message
            if len(self._messages) > MOST_PROBLEMS:
                del self._messages[next(iter(self._messages))]

    def clear(self, subject: object) -> None:
        with self._lock:
            self._messages.pop(subject, None)

    def messages(self) -> list[str]:
        with self._lock:
            return list(reversed(self._messages.values()))


def explain(error: Exception, path: Path, name: str) -> str:
    """A message that calls the file by its ``name``. An unexpected error's own text could quote the header."""
    if isinstance(error, UserError):
        return str(error).replace(str(path), name)
    cause = error.strerror if isinstance(error, OSError) and error.strerror else type(error).__name__
    return f"{name}: could not be examined ({cause}). It will be tried again."
