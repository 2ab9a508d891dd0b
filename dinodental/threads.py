"""Work that goes on in threads, a bounded way ahead of its consumer."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def ahead[T, R](work: Callable[[T], R], items: Iterable[T], threads: int = 1) -> Iterator[R]:
    """``map``, with at most ``threads`` results in the making while the caller uses the one before."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
