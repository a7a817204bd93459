"""The table in a file, whatever its format: columns by name, and where its header is."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import polars as pl

from yudo._data.cells import Cells, Notation, looks_numeric
from yudo._data.columns import Column
from yudo._errors import DataError, suggestion

HEAD_LINES = 200
MOST_COLUMNS = 100_000
_ROW_NAMES = {"", "rownames", "id", "index", "no", "no.", "#", "unnamed: 0"}
_TOTALS = r"(?i)^\s*(grand total|totals?|sum|合計|総計)\s*:?\s*$"


class FileTable(Mapping[str, Column]):
    """A file's columns by name, whatever the letter case. Each is interpreted only when it is asked for."""

    #: Where this is only the head of a large file: from some of its names, the table of all rows of those columns.
    rest: Callable[[list[str]], "FileTable"] | None = None

    def __init__(self, names: list[str], frame: pl.DataFrame, lines: pl.Series, notation: Notation) -> None:
        self.names, self.lines, self.notation = names, lines, notation
        self._cells = [Cells(name, column, lines, notation) for name, column in zip(names, frame, strict=True)]

    def whole(self, names: list[str]) -> "FileTable":
        """A table that has all the rows of these columns."""
        return self.rest(list(dict.fromkeys(self.cells(name).name for name in names))) if self.rest else self

    def cells(self, name: str) -> Cells:
        places = [i for i, own in enumerate(self.names) if own == name]
        places = places or [i for i, own in enumerate(self.names) if _folded(own) == _folded(name)]
        if not places:
            raise DataError(f"The file has no column {name!r}. {suggestion(name, self.names)}")
        if len(places) > 1:
            raise DataError(f"The file has {len(places)} columns named {name!r}. Rename all but one.")
        return self._cells[places[0]]

    def __getitem__(self, name: str) -> Column:
        return self.cells(name).column

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def where(self, row: int) -> str:
        return f"{self.notation.unit} {self.lines[row]}"

    def usable(self, taken: list[str], *, labels_too: bool = False) -> list[str]:
        """The columns that could be the response: those of numbers if there are any, and never mere row names."""
        used = [self.cells(name) for name in taken]
        free = [cells for cells in self._cells if cells not in used and not cells.is_empty]
        free = [cells for cells in free if _folded(cells.name) not in _ROW_NAMES] or free
        return [cells.name for cells in [cells for cells in free if labels_too or cells.is_numeric] or free]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def find_start(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows of titles and blanks come before the table, and how many columns it has."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(count for count in filled if count).most_common(1)[0][0] if any(filled) else 1
    start = next((i for i, count in enumerate(filled) if count), 0)
    numeric = next((i for i, row in enumerate(rows) if any(map(looks_numeric, row)) and filled[i] >= usual), None)
    # A blank line sets titles apart from a header below them.
    gaps = [i for i in range(start, (numeric or 0) - 1) if not filled[i] and filled[i + 1]]
    if gaps and filled[gaps[-1] + 1] >= max(filled[: gaps[-1]]) and filled[gaps[-1] + 1] >= usual - 1:
        start = gaps[-1] + 1
    while start + 1 < len(rows) and (filled[start] == 0 or (filled[start] <= usual / 2 and rows[start][:1] != [""])):
        start += 1
    # Headings that each span several columns stand above the columns' own names.
    if numeric == start + 2 and filled[start] < filled[start + 1] == len(rows[start + 1]) and any(rows[start][:1]):
        start += 1
    if (width := max(map(len, rows[start:]), default=1)) > MOST_COLUMNS:
        raise DataError(f"The file has {width:,} columns, past the limit of {MOST_COLUMNS:,}.")
    return start, width


def tidied(frame: pl.DataFrame, lines: pl.Series) -> tuple[pl.DataFrame, pl.Series]:
    """Text cells stripped, without empty rows and columns. In a lone column, an empty row is a missing value."""
    frame = frame.select(pl.all().str.strip_chars().replace("", None))
    is_filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if not is_filled.any():
        raise DataError("The file has no rows.")
    frame = frame.select(column for column in frame if column.null_count() < frame.height)
    if frame.width == 1:
        first, last = (filled := is_filled.arg_true())[0], filled[-1]
        return frame[first : last + 1], lines[first : last + 1]
    return frame.filter(is_filled), lines.filter(is_filled)


def headed(frame: pl.DataFrame, lines: pl.Series, notation: Notation) -> FileTable:
    """The table of tidy text cells whose first row may be a header."""
    first = [cell or "" for cell in frame.row(0)]
    if _is_header(first, frame):
        names, frame, lines = first, frame[1:], lines[1:]
    else:
        names = [f"column{i + 1}" for i in range(frame.width)]
    if frame.height == 0:
        raise DataError("The file has a header but no rows.")
    if frame.width > 1 and is_total(frame[-1, 0] or "") and frame[:, 0].str.contains(_TOTALS).sum() == 1:
        raise DataError(
            f"{notation.unit.capitalize()} {lines[-1]} looks like a row of totals, not an observation. Delete it."
        )
    return FileTable(names, frame, lines, notation)


def is_total(cell: str) -> bool:
    return bool(re.match(_TOTALS, cell))


def _is_header(first: list[str], frame: pl.DataFrame) -> bool:
    """A first row is data if each of its cells is a number, or a label that comes again below."""
    return not all(
        not cell or looks_numeric(cell) or (frame[1:, i] == cell).any() for i, cell in enumerate(first)
    ) or _is_repeated(first, frame)


def _is_repeated(first: list[str], frame: pl.DataFrame) -> bool:
    """Whether words head a column of numbers, as in files that were joined together, headers and all."""
    for i, cell in enumerate(first):
        below = [value for value in frame[1:20, i] if value]
        if cell and not looks_numeric(cell) and sum(map(looks_numeric, below)) > len(below) / 2:
            return True
    return False
