"""Delimited text as people really save it."""

import csv
import io
import itertools
import mmap
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from charset_normalizer import from_bytes

from yudo._data.cells import MISSING_AS_WRITTEN, Notation, looks_numeric
from yudo._data.file_table import HEAD_LINES, FileTable, find_start, headed, is_total, tidied
from yudo._errors import DataError
from yudo._numerics.threads import parallel_map, spans

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp932", "cp1252"]
#: In order of precedence: a comma may be a decimal mark, but the others never are.
_DELIMITERS = "\t;|,"
#: Of a larger file, a head of this many bytes settles the format, and then only the needed columns are read.
HEAD_BYTES = 2**18


def decoded(raw: bytes, encoding: str | None) -> str:
    best = from_bytes(raw, cp_isolation=[encoding] if encoding else _ENCODINGS, threshold=1.0).best()
    if best is None:
        raise DataError(f"The file is not text in {encoding or 'a usual encoding'}. Name its encoding with --encoding.")
    text = str(best).removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_text(text: str, delimiter: str | None, decimal: str | None) -> FileTable:
    if not text or text.isspace():
        raise DataError("The file is empty.")
    head = text[: 2**22].split("\n", HEAD_LINES)[:HEAD_LINES]
    if declared := re.fullmatch(r'"?sep=(.)"?', head[0]):
        delimiter, head[0] = delimiter or declared[1], ""
    head = ["" if line.startswith("# ") else line for line in head]
    is_one_line = sum(map(bool, map(str.strip, head))) == 1 and "\n" not in text.strip()
    if is_one_line and all(map(looks_numeric, cells := re.split(_list_separator(text), text.strip()))):
        text, head = "\n".join(cells), cells[:HEAD_LINES]
    delimiter = delimiter or _find_delimiter(head, decimal)
    start, width = find_start(_rows(head, delimiter))
    return headed(*_parse(text, delimiter, start, width), Notation(delimiter, decimal))


def read_large(path: Path, encoding: str | None, delimiter: str | None, decimal: str | None) -> FileTable:
    """The head of a large file, which can read the rest."""

    def thoroughly() -> FileTable:
        return read_text(decoded(path.read_bytes(), encoding), delimiter, decimal)

    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    raw = content[:HEAD_BYTES].rpartition(b"\n")[0]
    try:
        head = read_text(text := decoded(raw, encoding), delimiter, decimal)
    except DataError:
        return thoroughly()
    if len(head.lines) < 20 or not raw.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").startswith(
        text.rstrip().encode()
    ):
        return thoroughly()
    head.rest = lambda names: _plain_columns(path, content, head, names) or thoroughly()
    return head


def _plain_columns(path: Path, content: mmap.mmap, head: FileTable, names: list[str]) -> FileTable | None:
    """Some columns of a UTF-8 file, each line of which is one whole row; None if it is anything less regular."""
    mark, width, first = head.notation.delimiter, len(head.names), int(head.lines[0])
    lead, tail = content[:HEAD_BYTES], content[-HEAD_BYTES:]
    if width > 1 and is_total(tail.rstrip().rpartition(b"\n")[2].decode(errors="replace").split(mark)[0].strip('"')):
        return None
    places = [head.names.index(name) for name in names]
    schema: dict[str, pl.DataType] = {str(i): pl.String() for i in range(width)}
    schema |= {str(i): pl.Float64() for i, name in zip(places, names, strict=True) if head.cells(name).is_plain}
    options = {"has_header": False, "separator": mark, "skip_lines": first - 1, "schema": schema, "glob": False}
    # Only a column of numbers has marks for missing values: among labels, NA may be Namibia.
    nulls = MISSING_AS_WRITTEN if all(schema[str(i)] == pl.Float64 for i in places) else None
    try:
        frame = pl.scan_csv(path, null_values=nulls, **options).select(map(str, places)).collect()  # type: ignore[arg-type]
    except pl.exceptions.PolarsError:
        return None
    ending = tail[len(tail.rstrip(b"\r\n")) :]
    height = frame.height - max(ending.count(b"\n") - 1, 0)
    start, end = len(lead) - len(lead.split(b"\n", first - 1)[-1]), len(content) - len(ending)
    if frame[height:].count().sum_horizontal()[0] or not _is_regular(
        content, start, end, mark, (height, width), nulls is not None
    ):
        return None
    frame = frame[:height].with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    return FileTable(
        names, frame, pl.int_range(first, first + frame.height, dtype=pl.UInt32, eager=True), head.notation
    )


def _is_regular(
    content: mmap.mmap, start: int, end: int, delimiter: str, shape: tuple[int, int], is_numeric: bool
) -> bool:
    """Whether the body has just the delimiters of this shape. Reading a few columns overlooks a cell too many."""
    if shape[1] == 1 and is_numeric:
        return True
    body, has_quotes = np.frombuffer(content, np.uint8)[start:end], content.find(b'"', start) >= 0

    def of_block(span: slice) -> list[Any]:
        is_mark = body[span] == ord(delimiter)
        if not has_quotes:
            return [np.count_nonzero(is_mark), 0, 0, 0]
        is_quoted = np.logical_xor.accumulate(body[span] == ord('"'))
        masks = is_mark & ~is_quoted, is_mark & is_quoted, is_quoted[-1], body[span] == ord("\n")
        return list(map(np.count_nonzero, masks))

    outside, inside, is_odd, breaks = np.array(parallel_map(of_block, spans(len(body), 2**19))).T
    begins_quoted = (np.cumsum(is_odd) - is_odd) % 2 == 1
    marks = inside @ begins_quoted + outside @ ~begins_quoted
    return bool(marks == shape[0] * (shape[1] - 1) and (not has_quotes or breaks.sum() == shape[0] - 1))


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
    frame, lines = tidied(frame, lines)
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
