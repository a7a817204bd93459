"""Delimited text as people really save it."""

import csv
import io
import itertools
import math
import mmap
import re
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from charset_normalizer import CharsetMatch, from_bytes

from yudo._data.cells import MISSING_AS_WRITTEN, Notation, looks_numeric
from yudo._data.file_table import HEAD_LINES, LAST_ROWS, FileTable, Format, find_start, headed, is_total, tidied
from yudo._errors import DataError
from yudo._numerics.memory import reusing_memory
from yudo._numerics.threads import parallel_map

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp932", "cp1252"]
#: In order of precedence: a comma may be a decimal mark, but the others never are.
_DELIMITERS = "\t;|,"
#: Of a larger file, a head of this many bytes settles the format, and then only the needed columns are read.
HEAD_BYTES = 2**18
_LONE_KANA = re.compile("(?<![｡-ﾟ])[｡-ﾟ](?![｡-ﾟ])|[\ue000-\uf8ff]")
_PADDING = re.compile(r"(?m)^ +| +$|(?<= ) +")


def decoded(raw: bytes, encoding: str | None) -> str:
    readings = from_bytes(raw, cp_isolation=[encoding] if encoding else _ENCODINGS, threshold=10.0)
    best = min(readings, key=_oddness, default=None)
    if best is None:
        raise DataError(f"The file is not text in {encoding or 'a usual encoding'}. Name its encoding with --encoding.")
    text = str(best).removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _oddness(reading: CharsetMatch) -> tuple[bool, bool]:
    """The library judges by prose, and so finds a table's £ or ° likelier as a lone half-width kana."""
    is_odd = (
        b"\0" not in reading.raw[:999]
        if reading.encoding == "utf_16_le"
        else _LONE_KANA.search(str(reading)[:HEAD_BYTES])
    )
    return reading.encoding != "utf_8" or b"\0" in reading.raw[:999], bool(is_odd)


def read_text(text: str, given: Format) -> FileTable:
    if not text or text.isspace():
        raise DataError("The file is empty.")
    head, delimiter = text[: 2**22].split("\n", HEAD_LINES)[:HEAD_LINES], given.separator
    if declared := re.fullmatch(r'"?sep=(.)"?', head[0]):
        delimiter, head[0] = delimiter or declared[1], ""
    comments = {i: line for i, line in enumerate(head) if line.startswith("# ")}
    head = ["" if i in comments else line for i, line in enumerate(head)]
    is_one_line = sum(map(bool, map(str.strip, head))) == 1 and "\n" not in text.strip()
    if is_one_line and all(map(looks_numeric, cells := re.split(_list_separator(text), text.strip()))):
        text, head = "\n".join(cells), cells[:HEAD_LINES]
    if (delimiter := delimiter or _find_delimiter(head, given.decimal)) == " ":
        text, head = (re.sub(_PADDING, "", text), [re.sub(_PADDING, "", line) for line in head])
    start, width = find_start(rows := _rows(head, delimiter))
    frame, lines = _parse(text, delimiter, start, width, _has_row_names(rows[start:], head[start:], start))
    table = headed(frame, lines, Notation(delimiter, given.decimal), given.header)
    # NumPy writes a header as a comment.
    names = _rows([re.sub("^# (?!of )", "", comments.get(start - 1, ""))], delimiter)[0]
    if (
        given.header is None
        and len(table.lines) == frame.height
        and len(names) == frame.width
        and " " not in names[0] * (width == 1)
    ):
        return FileTable(names, frame, lines, table.notation)
    return table


def read_large(path: Path, given: Format) -> FileTable:
    """The head of a large file, which can read the rest."""

    def thoroughly() -> FileTable:
        return read_text(decoded(path.read_bytes(), given.encoding), given)

    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    raw = content[:HEAD_BYTES].rpartition(b"\n")[0]
    try:
        head = read_text(text := decoded(raw, given.encoding), given)
    except DataError:
        return thoroughly()
    is_utf8 = raw.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").startswith(text.rstrip().encode())
    if len(head.lines) < 20 or not is_utf8:
        return thoroughly()
    head.rest = lambda names: _plain_columns(path, content, head, names) or thoroughly()
    return head


def _plain_columns(path: Path, content: mmap.mmap, head: FileTable, names: list[str]) -> FileTable | None:
    """Some columns of a UTF-8 file, each line of which is one whole row; None if it is anything less regular."""
    mark, width, first = head.notation.delimiter, len(head.names), int(head.lines[0])
    lead, tail = content[:HEAD_BYTES], content[-HEAD_BYTES:]
    last_rows = _rows(tail.decode(errors="replace").rstrip().splitlines()[-LAST_ROWS:], mark)
    if width > 1 and any(map(is_total, itertools.chain(*last_rows))):
        return None
    places = [head.names.index(name) for name in names]
    plain = [str(i) for i, name in zip(places, names, strict=True) if head.cells(name).is_plain]
    schema = {str(i): pl.Float64 if str(i) in plain else pl.String for i in range(width)}
    options = {"has_header": False, "separator": mark, "skip_lines": first - 1, "schema": schema, "glob": False}
    # Among labels, NA may be Namibia.
    nulls = MISSING_AS_WRITTEN if len(plain) == len(places) else None
    try:
        frame = pl.scan_csv(path, null_values=nulls, **options).select(map(str, places)).collect()  # type: ignore[arg-type]
    except pl.exceptions.PolarsError:
        return None
    ending = tail[len(tail.rstrip(b"\r\n")) :]
    height = frame.height - max(ending.count(b"\n") - 1, 0)
    body = len(lead) - len(lead.split(b"\n", first - 1)[-1]), len(content) - len(ending)
    if frame[height:].count().sum_horizontal()[0]:
        return None
    if width > len(plain) * (width == 1) and _count_regular(content, *body, mark, width) != height:
        return None
    frame = frame[:height].with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    return FileTable(names, frame, pl.int_range(first, first + height, dtype=pl.UInt32, eager=True), head.notation)


def _count_regular(content: mmap.mmap, start: int, end: int, delimiter: str, width: int) -> float:
    """The number of lines, if each has `width` cells, or else NaN. Reading a few columns overlooks a cell too many."""
    cuts = [start]
    while (cut := content.find(b"\n", cuts[-1] + 2**19, end)) >= 0:
        cuts.append(cut + 1)

    def of_block(ends: tuple[int, int]) -> float:
        block = np.frombuffer(content, np.uint8)[ends[0] : ends[1] - 1]
        is_mark = block == ord(delimiter)
        if content.find(b'"', *ends) >= 0:
            is_mark &= ~np.logical_xor.accumulate(block == ord('"'))
        is_mark |= (is_break := block == ord("\n"))
        places, count = np.flatnonzero(is_mark), np.count_nonzero(is_break) + 1
        return (
            int(count) if len(places) + 1 == count * width and is_break[places[width - 1 :: width]].all() else math.nan
        )

    with reusing_memory():
        return sum(parallel_map(of_block, list(itertools.pairwise([*cuts, end + 1]))))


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
    votes = {}
    for delimiter in _DELIMITERS[:-1] if is_one_column else _DELIMITERS:
        if (width := _usual_width(rows := _rows(filled, delimiter))) > 1:
            # A mark that splits the header too is likelier than one that stands within cells.
            votes[delimiter] = len(rows[0]) == width
    return max(votes, key=votes.__getitem__) if votes else " " if _is_spaced(filled) else "\x1f"


def _is_spaced(lines: list[str]) -> bool:
    """Whether spaces set columns apart."""
    rows = _rows(lines, " ")
    width = len(rows[-1]) if len(rows) > 1 else 0
    if width < 2 or len(rows[0]) not in (width - 1 if width > 2 else width, width):
        return False
    if not all(len(row) == width for row in rows[1:]) or not any(
        all(map(looks_numeric, own)) for own in zip(*rows[1:], strict=True)
    ):
        return False
    if all(map(looks_numeric, lines[1:])) and re.search(r"\d \d", lines[1]):
        raise DataError(
            f"In {lines[1]!r}, a space may set off thousands or columns. "
            "For columns, pass --delimiter ' '; for one number, --delimiter tab."
        )
    return not all(map(looks_numeric, lines[1:])) and (
        len(set(next(zip(*rows[1:], strict=True)))) > 1 or width > 2 or all(map(looks_numeric, rows[-1]))
    )


def _has_row_names(rows: list[list[str]], lines: list[str], start: int) -> bool:
    """R writes a header that is one cell short, and a name for each row."""
    body = [(row, line) for row, line in zip(rows[1:], lines[1:], strict=True) if any(row)]
    if not body or not all(len(row) == len(rows[0]) + 1 for row, _ in body) or not any(row[-1] for row, _ in body):
        return False
    is_named = all(line.startswith('"') or not looks_numeric(row[0]) for row, line in body)
    if len({row[0] for row, _ in body}) < len(body) or not is_named:
        raise _too_many_cells(start + 2)
    return True


def _parse(text: str, delimiter: str, start: int, width: int, has_row_names: bool) -> tuple[pl.DataFrame, pl.Series]:
    """The rows that hold anything, as text, and the line on which each begins."""
    if has_row_names:
        *above, table = text.split("\n", start)
        text = "\n".join([*above, f"rownames{delimiter}{table}"])
    if '"' in text and delimiter != " ":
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
