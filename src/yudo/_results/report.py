"""A titled table with notes, shown as plain text, in a terminal or in a notebook. Users' text stays text in each."""

import html
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Report:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    #: How many columns at the left hold words rather than numbers.
    word_columns: int = 1

    def __rich__(self) -> Any:
        from rich import box
        from rich.console import Group
        from rich.table import Table
        from rich.text import Text

        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for i, name in enumerate(self.header):
            table.add_column(Text(name), justify="left" if i < self.word_columns else "right", overflow="fold")
        for row in self.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        body: list[Any] = [Text(), table] if self.rows else []
        notes = [Text(), *(Text(printable(note)) for note in self.notes)] if self.notes else []
        return Group(Text(printable(self.title), style="bold"), *body, *notes)

    def text(self) -> str:
        from rich.console import Console

        page = io.StringIO()
        Console(file=page, width=110, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in page.getvalue().splitlines())

    def html(self) -> str:
        def line(cells: Sequence[str], tag: str) -> str:
            sides = ("left" if i < self.word_columns else "right" for i in range(len(cells)))
            parts = (
                f'<{tag} style="text-align:{s}">{html.escape(c)}</{tag}>' for c, s in zip(cells, sides, strict=True)
            )
            return f"<tr>{''.join(parts)}</tr>"

        body = "".join(line(row, "td") for row in self.rows)
        table = f"<table><thead>{line(self.header, 'th')}</thead><tbody>{body}</tbody></table>" if self.rows else ""
        notes = "<br>".join(map(html.escape, self.notes))
        return f'<div class="tex2jax_ignore"><p><b>{html.escape(self.title)}</b></p>{table}<p>{notes}</p></div>'


class Summary(str):
    """Text that shows as itself at a prompt, and as a table in a notebook."""

    report: Report

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.report.html()


class Reported:
    """A result that prints as its report."""

    def _report(self) -> Report:
        raise NotImplementedError

    def summary(self) -> Summary:
        report = self._report()
        summary = Summary(report.text())
        summary.report = report
        return summary

    def __str__(self) -> str:
        return self._report().text()

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._report().html()


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a label cannot drive the terminal."""
    return "".join(c if c.isprintable() or c in "\u3000\xa0" else c.encode("unicode_escape").decode() for c in text)


def figure(value: float | None, error: float | None = None) -> str:
    """A number to four digits, or to as many more as its standard error makes meaningful."""
    if value is None:
        return "–"
    if not math.isfinite(value) or value == 0:
        return f"{value:g}"
    digits = 4
    if error and math.isfinite(error):
        digits = min(max(digits, 2 + math.floor(math.log10(abs(value))) - math.floor(math.log10(error))), 16)
    whole_digits = math.floor(math.log10(abs(value))) + 1
    return f"{value:.0f}" if digits <= whole_digits <= 9 else f"{value:#.{digits}g}".replace(".e", "e")


def count(number: float) -> str:
    return f"{number:,.0f}" if number % 1 == 0 else f"{number:,.6g}"


def jsonable(value: Any) -> Any:
    """Plain values for strict JSON, which has no infinity: that becomes the text "inf"."""
    if isinstance(value, dict):
        return {str(key): jsonable(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
