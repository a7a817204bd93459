"""Running blocks of array work on all cores."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from yudo._numerics.arrays import quiet

T = TypeVar("T")
R = TypeVar("R")

#: Beyond this many threads, the interpreter lock between array calls is the limit.
_MOST_THREADS = 8


@functools.cache
def _pool() -> ThreadPoolExecutor:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return ThreadPoolExecutor(min(cores, _MOST_THREADS), thread_name_prefix="yudo")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def parallel_map(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` of each item, in order. BLAS is held to one thread meanwhile, or the two pools would fight."""
    if len(items) < 2:
        return [function(item) for item in items]
    with _blas().limit(limits=1, user_api="blas"):
        return list(_pool().map(quiet(function), items))


def spans(length: int, most: int) -> list[slice]:
    """Nearly equal slices of range(length), each no longer than `most`."""
    count = -(-length // most)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
