"""Running blocks of array work on all cores."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from yudo._numerics.arrays import quiet

T = TypeVar("T")
R = TypeVar("R")

#: Beyond this many threads, the interpreter lock between array calls is the limit.
_MOST_THREADS = 8
_ALONE = ContextVar("alone", default=False)


@contextmanager
def alone() -> Iterator[None]:
    """Keep all work on this thread meanwhile."""
    token = _ALONE.set(True)
    try:
        yield
    finally:
        _ALONE.reset(token)


@functools.cache
def _helpers() -> tuple[ThreadPoolExecutor, int]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="yudo"), min(cores, _MOST_THREADS) - 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def parallel_map(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`function` of each item, in order. BLAS is held to one thread meanwhile, or the two pools would fight."""
    if len(items) < 2 or _ALONE.get():
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = deque(enumerate(items))

    # The caller works too, and each thread takes the next item itself: waking a thread costs as much as a block.
    @quiet
    def work() -> None:
        try:
            while waiting:
                try:
                    place, item = waiting.popleft()
                except IndexError:
                    return
                results[place] = function(item)
        finally:
            waiting.clear()

    pool, count = _helpers()
    with _blas().limit(limits=1):
        helpers = [pool.submit(work) for _ in range(count)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def parallel_stream(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`function` of each item, in order, with only a few items taken ahead of their results."""
    pool, count = _helpers()
    pending: deque[Future[R]] = deque()

    @quiet
    def work(item: T) -> R:
        with alone():
            return function(item)

    with _blas().limit(limits=1):
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > count + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def spans(length: int, most: int) -> list[slice]:
    """Nearly equal slices of range(length), each no longer than `most`."""
    count = -(-length // most)
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
