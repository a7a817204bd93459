"""What a column of text cells means: numbers in some notation, true and false, or labels."""

import re
import unicodedata
from dataclasses import dataclass

import polars as pl

from yudo._data.columns import Column, Labels, labels_of_text
from yudo._errors import DataError
from yudo._numerics.arrays import Array
from yudo._numerics.lazy import cached_property

_MISSING = ["na", "n/a", "nan", "null", "none", "#n/a", "-", "–", "—", ".", "\\n"]
MISSING_AS_WRITTEN = ["NA", "N/A", "null", "NULL"]
_MISSING_LABELS = {"NA", "#N/A", "NaN", "NULL", "\\N"}
_FLAGS = {"true": 1.0, "false": 0.0}
_YES_NO = _FLAGS | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
_CURRENCY = r"^([-+]?)[$€£¥] ?| ?[$€£¥円]$"
_EXPONENT = r"([eE][-+]?\d+)?$"
#: Numbers by their decimal mark. Groups are of three digits, or of two ahead of the last, as in India.
_NOTATIONS = {
    ".": r"^[-+]?(([1-9]\d{0,2}([, '’]\d{2,3})*[, '’]\d{3}|\d+)(\.\d*)?|\.\d+)" + _EXPONENT,
    ",": r"^[-+]?(([1-9]\d{0,2}([. '’]\d{3})+|\d+)(,\d*)?|,\d+)" + _EXPONENT,
}
#: Amounts with a unit or in brackets are numbers to their writer, and must not pass for labels.
_DECORATED = r"^(\(?[-+]?[\d.,]*\d ?(%|\)|-)|[<>≤≥] ?[\d.,]*\d)$"


def is_missing_mark(cell: str) -> bool:
    return cell.lower() in _MISSING


def looks_numeric(cell: str) -> bool:
    cell = re.sub(_CURRENCY, "", unicodedata.normalize("NFKC", cell).replace("−", "-").strip())
    return any(re.match(pattern, cell) for pattern in (*_NOTATIONS.values(), _DECORATED))


@dataclass(frozen=True)
class Notation:
    delimiter: str
    decimal: str | None
    #: What a place in the file is called.
    unit: str = "line"

    @property
    def may_group_by_dots(self) -> bool:
        return self.decimal == "," or (self.decimal is None and self.delimiter == ";")


class Cells:
    """One column of a file, with null for an empty cell: stripped text, or values of the file's own types."""

    def __init__(self, name: str, values: pl.Series, lines: pl.Series, notation: Notation) -> None:
        self.name, self._values, self._lines, self._notation = name, values, lines, notation
        #: Whether the cells are labels even if they look like numbers.
        self.is_text = False

    @cached_property
    def _text(self) -> pl.Series:
        if self._values.dtype.is_nested() or self._values.dtype in (pl.Binary, pl.Duration):
            raise DataError(f"Column {self.name!r} holds {self._values.dtype} values, not numbers or labels.")
        return self._values.cast(pl.String)

    @property
    def is_empty(self) -> bool:
        return self._values.null_count() == len(self._values)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether most cells, among a few hundred spread over the column, are numbers."""
        if self._values.dtype != pl.String:
            return self._values.dtype.is_numeric()
        filled = self._text.drop_nulls()
        cells = [cell for cell in filled.gather_every(len(filled) // 300 + 1) if cell.lower() not in _MISSING]
        return 2 * sum(map(looks_numeric, cells)) >= len(cells)

    @property
    def is_plain(self) -> bool:
        """Whether these are numbers as a program writes them, and can mean nothing else."""
        filled = self._text.filter(~self._text.is_in(MISSING_AS_WRITTEN))
        return not (
            self.is_text
            or self._has_long_codes
            or self._notation.may_group_by_dots
            or filled.is_empty()
            or filled.cast(float, strict=False).has_nulls()
        )

    @property
    def _has_long_codes(self) -> bool:
        return not self._values.dtype.is_float() and self._values.head(300).cast(str).str.contains(r"^\d{16,}$").any()

    @property
    def merges(self) -> bool:
        """Whether cells that differ, such as 01 and 1, would be one number."""
        numbers = self._values.drop_nulls().unique().cast(float, strict=False).drop_nulls()
        return numbers.n_unique() < len(numbers)

    @cached_property
    def column(self) -> Column:
        if self.is_text or (self.is_numeric and self._has_long_codes and self.merges):
            return self.labels
        if self.is_numeric:
            return self._numbers()
        flags = self._flags(_FLAGS)
        return self.labels if flags is None else flags

    @property
    def flags(self) -> Column:
        """The column as 1 and 0, where it says yes and no."""
        flags = None if self.is_numeric else self._flags(_YES_NO)
        return self.column if flags is None else flags

    def as_flags(self) -> pl.Expr:
        """`flags`, for any rows of this column."""
        column = pl.selectors.by_name(self.name).as_expr()
        if self._values.dtype != pl.String:
            return column
        return column.str.strip_chars().str.to_lowercase().replace_strict(_YES_NO | {"1": 1.0, "0": 0.0})

    @property
    def labels(self) -> Labels:
        labels = labels_of_text(self._text.str.normalize("NFC"))
        words = tuple(level for level in labels.levels if level not in _MISSING_LABELS)
        # Among other codes of two capitals, NA is Namibia or North America.
        if len(words) == len(labels.levels) or not words or all(re.fullmatch("[A-Z]{2}", word) for word in words):
            return labels
        return Labels(labels.codes_in(words), words)

    def _flags(self, words: dict[str, float]) -> Array | None:
        text = self._text.str.to_lowercase()
        if not text.drop_nulls().is_in([*words, *_MISSING]).all():
            return None
        return text.replace_strict(words, default=None, return_dtype=pl.Float64).to_numpy()

    def _numbers(self) -> Array:
        numbers, may_be_grouped = self._values.cast(pl.Float64, strict=False), self._notation.may_group_by_dots
        if self._values.dtype != pl.String or (numbers.null_count() == self._text.null_count() and not may_be_grouped):
            return numbers.to_numpy()
        text = self._text.str.normalize("NFKC").str.replace("−", "-").str.replace(_CURRENCY, "${1}")
        text = text.set(text.str.to_lowercase().is_in(_MISSING).fill_null(False), None)
        readings = {}
        for mark in [self._notation.decimal] if self._notation.decimal else _NOTATIONS:
            is_number = text.str.contains(_NOTATIONS[mark] + "|(?i)^[-+]?inf(inity)?$")
            plain = text.str.replace_all("[, '’]" if mark == "." else "[. '’]", "").str.replace(",", ".")
            readings[mark] = plain.cast(pl.Float64, strict=False), is_number.not_().fill_null(False)
        numbers, is_stray = min(readings.values(), key=lambda reading: reading[1].sum())
        if is_stray.any():
            raise DataError(f"Column {self.name!r} holds numbers, but {self._quote(is_stray)}. Correct it or empty it.")
        rivals = [other for other, strays in readings.values() if not strays.any()]
        if (differs := (rivals[0] != rivals[-1]).fill_null(False)).any() and (
            may_be_grouped or text.str.contains(",").any()
        ):
            raise DataError(
                f"In column {self.name!r}, {self._quote(differs)}, whose mark may set off decimals or thousands. "
                "Say which is the decimal mark with --decimal . or --decimal ,"
            )
        return numbers.to_numpy()

    def _quote(self, mask: pl.Series) -> str:
        row = int(mask.arg_max() or 0)
        return f"{self._notation.unit} {self._lines[row]} holds {self._text[row][:60]!r}"
