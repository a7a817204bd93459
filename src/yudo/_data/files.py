"""Reading a table from a text file as people really save one."""

import csv
import io
import itertools
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
from charset_normalizer import from_bytes

from yudo._data.cells import Cells, looks_numeric
from yudo._data.columns import Column
from yudo._errors import DataError, suggestion

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp932", "cp1252"]
#: In order of precedence: a comma may be a decimal mark, but the others never are.
_DELIMITERS = "\t;|,"
_HEAD_LINES = 200
_ROW_NAMES = {"", "rownames", "id", "index", "no", "no.", "#", "unnamed: 0"}
_TOTALS = r"(?i)^\s*(grand total|totals?|sum|合計|総計)\s*:?\s*$"


class FileTable(Mapping[str, Column]):
    """A file's columns by name, whatever the letter case. Each is interpreted only when it is asked for."""

    def __init__(
        self, names: list[str], frame: pl.DataFrame, lines: pl.Series, delimiter: str, decimal: str | None
    ) -> None:
        self.names, self._lines = names, lines
        self._cells = [Cells(name, frame[:, i], lines, delimiter, decimal) for i, name in enumerate(names)]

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
        return f"line {self._lines[row]}"

    def usable(self, taken: list[str], *, labels_too: bool = False) -> list[str]:
        """The columns that could be the response: those of numbers if there are any, and never mere row names."""
        used = [self.cells(name) for name in taken]
        free = [cells for cells in self._cells if cells not in used and not cells.is_empty]
        free = [cells for cells in free if _folded(cells.name) not in _ROW_NAMES] or free
        return [cells.name for cells in [cells for cells in free if labels_too or cells.is_numeric] or free]


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def read_table(path: str, encoding: str | None, delimiter: str | None, decimal: str | None) -> FileTable:
    """The table in the file at `path`, or on standard input for "-". Options left as None are worked out."""
    raw = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    if raw.startswith((b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise DataError(f"{path} is a workbook, an archive or a Parquet file. Save its table as CSV.")
    decoded = from_bytes(raw, cp_isolation=[encoding] if encoding else _ENCODINGS, threshold=1.0).best()
    if decoded is None:
        raise DataError(f"{path} is not text in {encoding or 'a usual encoding'}. Name its encoding with --encoding.")
    text = str(decoded).removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    head = text[: 2**20].split("\n")[:_HEAD_LINES]
    if declared := re.fullmatch(r'"?sep=(.)"?', head[0]):
        delimiter, head[0] = delimiter or declared[1], ""
    head = ["" if line.startswith("# ") else line for line in head]
    if not text.strip():
        raise DataError(f"{path} is empty.")
    if "\n" not in text.strip() and all(map(looks_numeric, cells := re.split(_list_separator(text), text.strip()))):
        text, head = "\n".join(cells), cells[:_HEAD_LINES]
    delimiter = delimiter or _find_delimiter(head, decimal)
    start, width = _find_start(head, delimiter)
    frame, lines = _parse(text, delimiter, start, width)

    first = [(cell or "").strip() for cell in frame.row(0)]
    if _is_header(first, frame):
        names, frame, lines = first, frame[1:], lines[1:]
    else:
        names = [f"column{i + 1}" for i in range(frame.width)]
    if frame.height == 0:
        raise DataError(f"{path} has a header but no rows.")
    if frame.width > 1 and re.match(_TOTALS, frame[-1, 0] or "") and frame[:, 0].str.contains(_TOTALS).sum() == 1:
        raise DataError(f"Line {lines[-1]} looks like a row of totals, which is not an observation. Delete it.")
    return FileTable(names, frame, lines, delimiter, decimal)


def _list_separator(line: str) -> str:
    return r"\s*[;\t]\s*" if re.search(r"[;\t]", line) else r",?\s+" if " " in line.strip() else ","


def _rows(head: list[str], delimiter: str) -> list[list[str]]:
    """One row for each line. A quoted cell that runs over several lines is rare enough not to upset a vote."""
    return [
        [cell.strip() for cell in next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])]
        for line in head
    ]


def _usual_width(rows: list[list[str]]) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _find_delimiter(head: list[str], decimal: str | None) -> str:
    filled = [line.strip() for line in head if line.strip()]
    # Under a one-word header, "1,5" is a number and not two columns.
    is_one_column = decimal == "," or (len(filled) > 1 and "," not in filled[0] and all(map(looks_numeric, filled[1:])))
    for delimiter in _DELIMITERS[:-1] if is_one_column else _DELIMITERS:
        if _usual_width(_rows(head, delimiter)) > 1:
            return delimiter
    return "\x1f"


def _find_start(head: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines of titles and blanks come before the table, and how many columns it has."""
    rows = _rows(head, delimiter)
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
    return start, max(map(len, rows[start:]), default=1)


def _parse(text: str, delimiter: str, start: int, width: int) -> tuple[pl.DataFrame, pl.Series]:
    """The rows that hold anything, as text, and the line on which each begins."""
    if '"' in text:
        text = re.sub(f'(?m)(^|{re.escape(delimiter)}) +"', r'\1"', text)
    schema = {str(i): pl.String for i in range(width)}
    try:
        frame = pl.read_csv(text.encode(), has_header=False, separator=delimiter, skip_lines=start, schema=schema)
    except pl.exceptions.PolarsError:
        frame = _parse_irregular(text, delimiter, start, width)
    lines = pl.int_range(start + 1, start + 1 + frame.height, eager=True)
    if '"' in text:
        breaks = frame.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))).to_series()
        lines = lines + breaks.cum_sum().shift(1, fill_value=0)
    frame = frame.select(pl.all().str.strip_chars().replace("", None))
    is_filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    frame, lines = frame.filter(is_filled), lines.filter(is_filled)
    if frame.height == 0:
        raise DataError("The file has no rows.")
    frame = frame.select(column for column in frame if column.null_count() < frame.height)
    if frame[0, -1] is None and frame.width > 1 and frame[:, -1].null_count() > frame.height / 2:
        raise _too_many_cells(lines[int(frame[:, -1].is_not_null().arg_max() or 0)])
    return frame, lines


def _parse_irregular(text: str, delimiter: str, start: int, width: int) -> pl.DataFrame:
    """Rows of unequal length, or with stray quotes, which the fast reader refuses."""
    reader = csv.reader(itertools.islice(io.StringIO(text), start, None), delimiter=delimiter, strict=True)
    rows = []
    try:
        for row in reader:
            if any(map(str.strip, row[width:])):
                raise _too_many_cells(start + reader.line_num)
            rows.append((row + [""] * width)[:width])
    except csv.Error as error:
        raise DataError(f"The quotation marks from line {start + len(rows) + 1} on do not pair up ({error}).") from None
    return pl.DataFrame(rows, {str(i): pl.String for i in range(width)}, orient="row")


def _too_many_cells(line: int) -> DataError:
    return DataError(
        f"Line {line} has more cells than the header. Quote any cell that holds the delimiter, or set --delimiter."
    )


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
