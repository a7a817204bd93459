"""A progress bar that shows only on a terminal, and only for work that keeps a person waiting."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
Reporter = Callable[[float | None, str], None]
_PATIENCE = 1.0


class _Display:
    """One line for all the work that is under way, which shows the innermost."""

    def __init__(self) -> None:
        #: Each piece of work's title, and the share that is done if that is known.
        self.stages: dict[object, tuple[str, float | None]] = {}
        self._lock, self._timer = threading.Lock(), threading.Timer(_PATIENCE, self._show)
        self._live: Any = None
        self._timer.daemon = True
        self._timer.start()

    def _show(self) -> None:
        from rich.console import Console
        from rich.live import Live

        with self._lock:
            if self.stages:
                self._live = Live(
                    None, console=Console(stderr=True), transient=True, redirect_stdout=False, get_renderable=self._line
                )
                self._live.start(refresh=True)

    def _line(self) -> Any:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        title, share = [("", None), *self.stages.copy().values()][-1]
        line = Table.grid(padding=(0, 1))
        line.add_row(
            ProgressBar(None if share is None else 1, share or 0, 30),
            "" if share is None else f"{share:4.0%}",
            Text(title),
        )
        return line

    def close(self) -> None:
        self._timer.cancel()
        with self._lock:
            if self._live:
                self._live.stop()


_displays: list[_Display] = []


@contextmanager
def progress(title: str) -> Iterator[Reporter]:
    """Gives a function to call, if the work can tell, with the share that is done and a remark."""
    if not (sys.stderr and sys.stderr.isatty() and threading.current_thread() is threading.main_thread()):
        yield lambda share, remark: None
        return
    _displays.append(display := _displays[-1] if _displays else _Display())
    display.stages[key := object()] = title, None
    try:
        yield lambda share, remark: display.stages.update({key: (f"{title} {remark}", share)})
    finally:
        del display.stages[key], _displays[-1]
        if not _displays:
            display.close()


def tracked(items: Sequence[T], title: str) -> Iterator[T]:
    with progress(title) as report:
        for done, item in enumerate(items):
            report(done / len(items), "")
            yield item
