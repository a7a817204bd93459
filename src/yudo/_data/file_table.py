"""The table in a file, whatever its format: columns by name, and where its header is."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import polars as pl

from yudo._data.cells import Cells, Notation, is_missing_mark, looks_numeric
from yudo._data.columns import Column
from yudo._errors import DataError, listing, suggestion

HEAD_LINES = 200
MOST_COLUMNS = 100_000
_YEAR = r"(19|20)\d\d"
#: A row of totals is looked for among this many, since notes may follow it.
LAST_ROWS = 6
_ROW_NAMES = {"", "rownames", "id", "index", "no", "no.", "#", "unnamed: 0"}
_TOTALS = r"(?i)^\s*(grand total|totals?|sum|合計|総計)\s*:?\s*$"


@dataclass(frozen=True)
class Format:
    """What the user says of a file. Whatever is None is worked out."""

    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    header: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError("--decimal must be . or ,")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\n\r'):
            raise ValueError("--delimiter must be one plain character, or the word tab.")

    @property
    def separator(self) -> str | None:
        return "\t" if self.delimiter in ("tab", "\\t") else self.delimiter


class FileTable(Mapping[str, Column]):
    """A file's columns by name, whatever the letter case. Each is interpreted only when it is asked for."""

    #: Where this is only the head of a large file: from some of its names, the table of all rows of those columns.
    rest: Callable[[list[str]], "FileTable"] | None = None

    def __init__(self, names: list[str], frame: pl.DataFrame, lines: pl.Series, notation: Notation) -> None:
        self.names, self.lines, self.notation = names, lines, notation
        self._cells = [Cells(name, column, lines, notation) for name, column in zip(names, frame, strict=True)]

    def whole(self, names: list[str], text: Iterable[str] = ()) -> "FileTable":
        """A table that has all the rows of these columns. Those in `text` are labels, whatever they look like."""
        names = list(dict.fromkeys(self.cells(name).name for name in names))
        text = [name for name in names if _folded(name) in map(_folded, text)]
        for name in text:
            self.cells(name).is_text = True
        table = self.rest(names) if self.rest else self
        for name in text:
            table.cells(name).is_text = True
        return table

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
        # Titles do not come again below, as the values of a column do.
        above = {cell for row in rows[start + 1 : gaps[-1]] for cell in row if cell}
        if not (any(map(is_missing_mark, above)) or above.intersection(itertools.chain(*rows[gaps[-1] :]))):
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


def headed(frame: pl.DataFrame, lines: pl.Series, notation: Notation, has_header: bool | None) -> FileTable:
    """The table of tidy text cells whose first row may be a header."""
    first = [cell or "" for cell in frame.row(0)]
    if _is_header(first, frame) if has_header is None else has_header:
        names, frame, lines = first, frame[1:], lines[1:]
    else:
        names = [f"column{i + 1}" for i in range(frame.width)]
    if frame.height == 0:
        raise DataError("The file has a header but no rows.")
    last = max(frame.height - LAST_ROWS, 0) if frame.width > 1 else frame.height
    for i, row in enumerate(frame[last:].rows(), last):
        for j in (j for j, cell in enumerate(row) if is_total(cell or "")):
            if frame[:, j].str.contains(_TOTALS).sum() == 1:
                place = f"{notation.unit.capitalize()} {lines[i]}"
                raise DataError(f"{place} looks like a row of totals, not an observation. Delete it.")
    return FileTable(names, frame, lines, notation)


def is_total(cell: str) -> bool:
    return bool(re.match(_TOTALS, cell))


def _is_header(first: list[str], frame: pl.DataFrame) -> bool:
    below = [[cell for cell in own if cell and not is_missing_mark(cell)] for own in frame[1:HEAD_LINES].iter_columns()]
    is_numeric = [2 * sum(map(looks_numeric, own[:20])) > len(own[:20]) for own in below]
    words = [i for i, cell in enumerate(first) if cell and not looks_numeric(cell) and not is_missing_mark(cell)]
    numbers = [i for i, cell in enumerate(first) if looks_numeric(cell)]
    if any(is_numeric[i] for i in words):
        return True
    if not numbers:
        # Labels that come again below are data.
        return not all((frame[1:, i] == first[i]).any() for i in words) or not (words or any(is_numeric))
    # pandas numbers the columns that have no names, and years head many tables.
    is_counted = [first[i] for i in numbers] == list(map(str, range(len(numbers))))
    if is_counted and first[0] == "" and len(numbers) == len(first) - 1:
        return True
    if is_counted:
        is_odd = all(below[i] and all(re.search("[.,]", cell) for cell in below[i]) for i in numbers) and not words
    else:
        is_odd = all(
            re.fullmatch(_YEAR, first[i])
            and below[i]
            and not any(re.fullmatch(r"[12]\d{3}", cell) for cell in below[i])
            for i in numbers
        )
    if is_odd and frame.height > 3:
        raise DataError(
            f"The first row, {listing(first)}, may be names or values. Say which with --header or --no-header."
        )
    return is_odd and bool(words)
