"""Formulas: their terms, how factors are coded, and the columns that they make from data."""

import functools
import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from yudo._data.columns import Labels, as_labels, as_numbers
from yudo._data.rows import Rows
from yudo._errors import DataError, FitError, listing
from yudo._models.expressions import Expression
from yudo._numerics.arrays import Array

LONGEST_FORMULA = 50_000
MOST_TERMS = 10_000
MOST_COEFFICIENTS = 100_000
INTERCEPT = "Intercept"


@dataclass(frozen=True)
class Formula:
    text: str
    #: Each term is the product of its factors; the intercept has none.
    terms: tuple[tuple[Expression, ...], ...]
    offsets: tuple[Expression, ...]
    bars: tuple["Bar", ...] = ()

    @property
    def factors(self) -> list[Expression]:
        return list(dict.fromkeys([*itertools.chain(*self.terms), *self.offsets]))

    @property
    def columns(self) -> list[str]:
        factors = [*self.factors, *(factor for bar in self.bars for factor in (*bar.varying.factors, *bar.factors))]
        return list(dict.fromkeys(column for factor in factors for column in factor.columns))


@dataclass(frozen=True)
class Bar:
    """A term (varying | factors): coefficients that differ between the groups that the factors make together."""

    varying: Formula
    factors: tuple[Expression, ...]
    is_correlated: bool

    @property
    def group(self) -> str:
        return ":".join(factor.text for factor in self.factors)


def _without_bars(text: str) -> tuple[str, list[Bar]]:
    """The fixed part of a formula, and its random effects, which the formula library does not know."""
    fixed, bars, depth, done, opened, bar = "", [], 0, 0, 0, None
    for token in re.finditer(r"""`[^`]*`|'[^']*'|"[^"]*"|\|\|?|[()]""", text):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if token[0] == "(" and depth == 1:
            opened, bar = token.start(), None
        elif token[0].startswith("|"):
            if depth != 1 or bar:
                raise ValueError(f"In the formula {text[:200]!r}, write each random effect as its own term (x|group).")
            bar = token
        elif token[0] == ")" and depth == 0 and bar:
            before = text[done:opened].rstrip()
            if not before.endswith(("+", "~")) or text[token.end() :].lstrip()[:1] not in ("", "+", "-"):
                raise ValueError(f"In the formula {text[:200]!r}, a random effect must be added on its own.")
            varying, groupings = (
                parse_formula(f"~ {part}") for part in (text[opened + 1 : bar.start()], text[bar.end() : token.start()])
            )
            if varying.offsets or not any(groupings.terms):
                raise ValueError(f"In the formula {text[:200]!r}, a random effect is (terms|column).")
            bars += [Bar(varying, factors, bar[0] == "|") for factors in groupings.terms if factors]
            fixed, done, bar = fixed + (before[:-1] if before.endswith("+") else before + " 1"), token.end(), None
    return fixed + text[done:], bars


@functools.lru_cache(maxsize=128)
def parse_formula(text: str) -> Formula:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if len(text) > LONGEST_FORMULA:
        raise ValueError(f"The formula is longer than the limit of {LONGEST_FORMULA:,} characters.")
    parser = DefaultFormulaParser(feature_flags=set())
    expression = functools.cache(Expression)
    fixed, bars = _without_bars(text)
    terms, offsets = [], []
    try:
        if _most_terms(parser.get_ast(fixed)) > MOST_TERMS:
            raise ValueError(f"The formula expands past the limit of {MOST_TERMS:,} terms.")
        for term in sorted(parser.get_terms(fixed).root, key=lambda term: term.degree):
            if any(factor.eval_method.value == "literal" and factor.expr != "1" for factor in term.factors):
                raise ValueError(f"A formula's terms cannot be scaled, as in {term}. Use I(...) for arithmetic.")
            named = [factor for factor in term.factors if factor.eval_method.value != "literal"]
            factors = tuple(expression(factor.expr, factor.eval_method.value == "lookup") for factor in named)
            if not any(factor.is_offset for factor in factors):
                terms.append(factors)
            elif len(factors) == 1:
                offsets.append(factors[0])
            else:
                raise ValueError(f"offset() must be a term of its own in a formula, unlike in {term}.")
    except (FormulaicError, SyntaxError, RecursionError, MemoryError) as error:
        reason = (
            "it is too long or too deeply nested" if isinstance(error, RecursionError | MemoryError) else str(error)
        )
        reason = re.split(r"\n| This can be", reason)[0]
        raise ValueError(f"Cannot read the formula {text[:200]!r}: {reason}") from None
    if not terms:
        raise ValueError(f"The formula {text!r} has no terms to estimate.")
    return Formula(text, tuple(terms), tuple(offsets), tuple(bars))


def _most_terms(node: Any) -> float:
    """A bound on the work of expanding a parsed formula, found without expanding it."""
    if not hasattr(node, "operator"):
        return 1
    if node.operator.symbol in ("**", "^"):
        power = str(node.args[1])
        return float(max(_most_terms(node.args[0]), 2) ** min(int(power), 64)) if power.isdigit() else 1
    sizes = [min(_most_terms(arg), MOST_TERMS + 1) for arg in node.args]
    return {"*": sum(sizes) + math.prod(sizes), ":": math.prod(sizes)}.get(node.operator.symbol, sum(sizes))


@dataclass(frozen=True)
class Block:
    """The columns of one term: a product of numbers, repeated for each cell of a product of factors."""

    names: list[str]
    #: Each is one column, or a matrix of several. Their product runs over all combinations.
    numbers: list[Array]
    #: Each row's cell, or −1 for a baseline. None where the term has no factor.
    cells: Array | None
    n_cells: int

    def products(self, rows: slice) -> list[Any]:
        parts = [[column[rows]] if column.ndim == 1 else list(column[rows].T) for column in self.numbers]
        return [
            functools.reduce(np.multiply, combination) if parts else 1.0 for combination in itertools.product(*parts)
        ]

    def columns(self, rows: slice) -> list[Any]:
        if self.cells is None:
            return self.products(rows)
        return [(self.cells[rows] == cell) * product for cell in range(self.n_cells) for product in self.products(rows)]

    def times(self, coefficients: Array) -> Any:
        """The columns times `coefficients`, which have one row for each name, without building the columns."""
        table = coefficients.reshape(self.n_cells, -1, coefficients.shape[-1])
        if self.cells is not None:
            table = np.concatenate([table, np.zeros_like(table[:1])])[self.cells]
        return sum(table[:, i] * np.reshape(x, (-1, 1)) for i, x in enumerate(self.products(slice(None))))


def first_states(formula: Formula, rows: Rows) -> dict[str, dict[str, Any]]:
    """Empty, unless the rows are a pilot: then transforms must learn from what the survey found of all the rows."""
    if rows.survey is None:
        return {}
    return {factor.text: factor.states_from(rows.survey.findings.summaries) for factor in formula.factors}


def expand(formula: Formula, rows: Rows, states: dict[str, dict[str, Any]]) -> tuple[list[Block], Array | None]:
    """The blocks of columns and the total offset. Empty `states` learn levels and knots; filled ones apply them."""
    values = {factor: _evaluate(factor, rows, states.setdefault(factor.text, {})) for factor in formula.factors}
    blocks: list[Block] = []
    spanned: set[tuple[frozenset[Expression], frozenset[Expression]]] = set()
    for term in formula.terms:
        categorical = [factor for factor in term if isinstance(values[factor], Labels)]
        numeric = frozenset(term) - frozenset(categorical)
        if 2 ** len(categorical) > MOST_TERMS:
            raise ValueError(f"The formula expands past the limit of {MOST_TERMS:,} terms.")
        subsets = [c for size in range(len(categorical) + 1) for c in itertools.combinations(categorical, size)]
        new = [subset for subset in subsets if (numeric, frozenset(subset)) not in spanned]
        spanned.update((numeric, frozenset(subset)) for subset in new)
        for coding in _merge_codings(new):
            room = MOST_COEFFICIENTS - sum(len(block.names) for block in blocks)
            blocks.append(_block([f for f in term if f in numeric or f in coding], values, coding, room))
    offsets = [as_numbers(values[factor], factor.text) for factor in formula.offsets]
    return [block for block in blocks if block.names], np.sum(offsets, axis=0) if offsets else None


def _evaluate(factor: Expression, rows: Rows, state: dict[str, Any]) -> Array | Labels:
    value = factor.evaluate(rows.columns, state)
    if "levels" not in state:
        state["levels"] = value.seen().levels if isinstance(value, Labels) else None
        if state["levels"] and len(state["levels"]) == 1:
            raise FitError(
                f"{factor.text} has the single level {listing(state['levels'])}: take it out of the formula."
            )
    if (levels := state["levels"]) is None:
        numbers = as_numbers(value, f"column {factor.text!r}")
        is_checked = factor.text in rows.finite and value is rows.columns[factor.text]
        if (
            not (is_checked or np.isfinite(numbers.sum()))
            and (wrong := ~np.isfinite(numbers.reshape(len(numbers), -1))).any()
        ):
            row = int(np.argmax(wrong.any(axis=1)))
            sources = ", ".join(f"{name} = {_cell(rows, name, row)}" for name in factor.columns)
            raise DataError(f"{factor.text} in the formula is not finite in {rows.where(row)}, where {sources}.")
        return numbers
    labels = as_labels(value)
    if ((codes := labels.codes_in(levels)) < 0).any():
        row = int(np.argmin(codes))
        raise DataError(
            f"Column {listing(factor.columns)} has the level {labels.levels[labels.codes[row]]!r} in "
            f"{rows.where(row)}, which the fit never saw. It knows {listing(levels)}."
        )
    return Labels(codes, levels)


def _cell(rows: Rows, name: str, row: int) -> Any:
    column = rows.columns[name]
    return column.levels[column.codes[row]] if isinstance(column, Labels) else column[row]


def _merge_codings(subsets: list[tuple[Expression, ...]]) -> list[dict[Expression, bool]]:
    """For each block, its factors and whether each keeps all its levels rather than dropping a baseline.

    Each subset stands for the product of its factors' contrasts. Where one differs from another by a single factor,
    the two together span that factor's full set of levels, which reads better.
    """
    codings = [dict.fromkeys(subset, False) for subset in subsets]
    merged = True
    while merged:
        merged = False
        for short, long in itertools.combinations(codings, 2):
            added = [factor for factor in long if factor not in short]
            if len(added) == 1 and not long[added[0]] and short.items() <= long.items():
                long[added[0]] = merged = True
                codings.remove(short)
                break
    return codings


def _block(
    term: list[Expression], values: Mapping[Expression, Any], coding: dict[Expression, bool], room: int
) -> Block:
    def labels(factor: Expression) -> list[str]:
        value = values[factor]
        if factor not in coding:
            return [factor.text] if value.ndim == 1 else [f"{factor.text}[{i + 1}]" for i in range(value.shape[1])]
        if coding[factor]:
            return [f"{factor.text}[{level}]" for level in value.levels]
        return [f"{factor.text}[T.{level}]" for level in value.levels[1:]]

    parts = {factor: labels(factor) for factor in sorted(term, key=lambda factor: factor not in coding)}
    if math.prod(map(len, parts.values())) > room:
        raise DataError(
            f"{':'.join(factor.text for factor in term)} takes the formula past its limit of {MOST_COEFFICIENTS:,} "
            "coefficients. Is it a column of numbers that was read as labels, or an identifier?"
        )
    places = [list(parts).index(factor) for factor in term]
    names = [
        ":".join(combination[i] for i in places) or INTERCEPT for combination in itertools.product(*parts.values())
    ]
    cells, n_cells = None, 1
    for factor in (factor for factor in parts if factor in coding):
        codes, count = values[factor].codes - (not coding[factor]), len(parts[factor])
        cells = codes if cells is None else np.where((cells < 0) | (codes < 0), -1, cells * count + codes)
        n_cells *= count
    return Block(names, [values[factor] for factor in parts if factor not in coding], cells, n_cells)
