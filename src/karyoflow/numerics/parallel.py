"""Threads that do not change results.

BLAS is held to one thread, because its sums depend on the thread count. Work is instead cut into
pieces whose bounds depend on the data alone, and the pieces run side by side.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_AHEAD = 2  # items for each thread that a stream works on before their results are asked for


def map_threads(function: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    """`function` of each item, in order."""
    if threads <= 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def stream_threads(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """As `map_threads`, for items and results that are too many to hold at once."""
    if threads <= 1:
        yield from map(function, items)
        return
    waiting: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > _AHEAD * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@contextmanager
def in_background(work: Callable[[], object], threads: int) -> Iterator[None]:
    """Do `work` while the block runs, or before it if there is only one thread."""
    if threads <= 1:
        work()
        yield
        return
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        yield
        running.result()


def available_cpus() -> int:
    """The CPUs that this process may use, within its affinity and its control group's quota."""
    from joblib import cpu_count

    return cpu_count()


def chunks(length: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, length)) for first in range(0, length, size)]
