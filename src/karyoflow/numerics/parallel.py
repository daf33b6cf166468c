"""Threads that do not change results.

BLAS is held to one thread, because its sums depend on the thread count. Work is instead cut into
pieces whose bounds depend on the data alone, and the pieces run side by side.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def map_threads(function: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    """`function` of each item, in order."""
    if threads <= 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def available_cpus() -> int:
    """The CPUs that this process may use, within its affinity and its control group's quota."""
    from joblib import cpu_count

    return cpu_count()


def chunks(length: int, size: int) -> list[slice]:
    return [slice(first, min(first + size, length)) for first in range(0, length, size)]
