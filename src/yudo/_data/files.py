"""Opening a table in any of the formats that the command line takes."""

import io
import re
import sys
from pathlib import Path
from typing import Any

import polars as pl

from yudo._data.cells import Notation
from yudo._data.delimited import HEAD_BYTES, decoded, read_large, read_text
from yudo._data.file_table import HEAD_LINES, FileTable, Format, find_start, headed, tidied
from yudo._errors import DataError, listing, suggestion

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(path: str, given: Format) -> FileTable:
    """The table in the file at `path`, or on standard input for "-". Of a large file it may be only the head."""
    source: Path | bytes = sys.stdin.buffer.read() if path == "-" else Path(path)
    if isinstance(source, Path) and (not source.is_file() or source.stat().st_size <= 4 * HEAD_BYTES):
        source = source.read_bytes()
    with _opened(source) as file:
        start = file.read(64)
    if start.startswith(_WORKBOOKS):
        return _workbook(source, path, given)
    if given.sheet is not None:
        raise ValueError(f"--sheet is for a workbook, which {path} is not.")
    if start.startswith(b"\x1f\x8b"):
        raise DataError(f"{path} is compressed. Unpack it, or pipe it in: gzip -dc FILE | yudo fit -")
    try:
        if start.startswith(b"PAR1"):
            return _parquet(source, given)
        if re.match(rb'\s*(\{\s*"|\[\s*[-{\d])', start.lstrip(b"\xef\xbb\xbf\xff\xfe").replace(b"\0", b"")):
            return _json(source, given)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"{path} is damaged: {str(error).splitlines()[0]}") from None
    if isinstance(source, Path):
        return read_large(source, given)
    return read_text(decoded(source, given.encoding), given)


def _opened(source: Path | bytes) -> Any:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def typed(frame: pl.DataFrame, lines: pl.Series | None, given: Format) -> FileTable:
    if frame.height == 0:
        raise DataError("The file has no rows.")
    frame = frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    notation = Notation(",", given.decimal, "row" if lines is None else "line")
    return FileTable(
        frame.columns, frame, pl.int_range(1, frame.height + 1, eager=True) if lines is None else lines, notation
    )


def _parquet(source: Path | bytes, given: Format) -> FileTable:
    scan = pl.scan_parquet(source, glob=False)
    head = typed(scan.head(10_000).collect(), None, given)

    def rest(names: list[str]) -> FileTable:
        try:
            return typed(scan.select(pl.selectors.by_name(names)).collect(), None, given)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise DataError(f"The file is damaged: {str(error).splitlines()[0]}") from None

    head.rest = rest
    return head


def _json(source: Path | bytes, given: Format) -> FileTable:
    with _opened(source) as file:
        text = decoded(file.read(), given.encoding)
    if text.lstrip().startswith("["):
        if text.lstrip("[ \t\n").startswith("{"):
            return typed(pl.read_json(text.encode(), infer_schema_length=None), None, given)
        numbers = pl.Series([text]).str.json_decode(pl.List(pl.Float64)).explode()
        return typed(numbers.to_frame("column1"), None, given)
    records = pl.Series([text]).str.split("\n").explode().str.strip_chars()
    lines = (records != "").arg_true() + 1
    try:
        return typed(pl.read_ndjson(text.encode(), infer_schema_length=None), lines, given)
    except pl.exceptions.PolarsError:
        is_broken = records.filter(records != "").str.json_path_match("$").is_null()
        if is_broken.any():
            raise DataError(f"Line {lines[int(is_broken.arg_max() or 0)]} is not one JSON object.") from None
        raise


def _workbook(source: Path | bytes, path: str, given: Format) -> FileTable:
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    try:
        with _opened(source) as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = [own for own in book.sheets_metadata if own.typ == SheetTypeEnum.WorkSheet]
        if given.sheet is None:
            names = [own.name for own in sheets if own.visible == SheetVisibleEnum.Visible]
        elif not (names := [own.name for own in sheets if own.name.casefold() == given.sheet.casefold()]):
            raise DataError(f"{path} has no sheet {given.sheet!r}. {suggestion(given.sheet, book.sheet_names)}")
        filled = [sheet for name in names if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height]
    except CalamineError as error:
        raise DataError(f"{path} is not a workbook that can be read: {error}. Save its table as CSV.") from None
    if len(filled) > 1:
        raise DataError(f"{path} has the sheets {listing(sheet.name for sheet in filled)}. Say which with --sheet.")
    if not filled:
        raise DataError(f"{path} is empty.")
    # A number's shortest text reads back as the very same number, so cells of both kinds take one path.
    mark = given.decimal or "."
    rows = [
        [
            repr(cell).removesuffix(".0").replace(".", mark) if isinstance(cell, float) else str(cell).strip()
            for cell in row
        ]
        for row in filled[0].to_python()
    ]
    start, width = find_start(rows[:HEAD_LINES])
    first = (filled[0].start or (0, 0))[0] + start + 1
    frame = pl.DataFrame(rows[start:], {str(i): pl.String for i in range(width)}, orient="row")
    return headed(
        *tidied(frame, pl.int_range(first, first + frame.height, eager=True)),
        Notation(",", given.decimal, "row"),
        given.header,
    )
