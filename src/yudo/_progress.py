"""A progress bar that shows only on a terminal, and only for work that keeps a person waiting."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
_PATIENCE = 1.0
_showing = False


@contextmanager
def progress(title: str) -> Iterator[Callable[[float, str], None]]:
    """Gives a function to call with the share that is done, and a remark. Work inside other work shows nothing."""
    began, bar = time.monotonic(), list[Any]()

    def hide() -> None:
        global _showing
        _showing = False

    def report(share: float, remark: str) -> None:
        global _showing
        if not bar and not _showing and time.monotonic() - began > _PATIENCE and sys.stderr and sys.stderr.isatty():
            from rich import console
            from rich import progress as bars

            words = bars.TextColumn("{task.description}", markup=False)
            columns = bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn(), words
            shown = bars.Progress(*columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False)
            bar.extend([stack.enter_context(shown), shown.add_task(title, total=1)])
            stack.callback(hide)
            _showing = True
        if bar:
            bar[0].update(bar[1], completed=share, description=f"{title} {remark}")

    with ExitStack() as stack:
        yield report


def tracked(items: Sequence[T], title: str) -> Iterator[T]:
    with progress(title) as report:
        for done, item in enumerate(items):
            report(done / len(items), "")
            yield item
