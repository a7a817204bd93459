"""The expressions inside a formula, such as log(x + 1). They are interpreted from a fixed list, never evaluated."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from yudo._data.chunks import Sample
from yudo._data.columns import Column, Labels, as_labels, as_numbers
from yudo._errors import NEEDS_MEMORY, DataError, suggestion
from yudo._numerics.arrays import Array
from yudo._numerics.points import Points

_ELEMENTWISE = {
    name: getattr(np, name) for name in ["log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos"]
}
#: Transforms of the formula library that learn from the fitted rows, with the defaults that suit a model that has
#: an intercept and will predict beyond its data.
_LEARNING: dict[str, dict[str, Any]] = {
    "poly": {},
    "bs": {"extrapolation": "extend"},
    "cr": {"constraints": "center"},
    "cc": {"constraints": "center"},
    "center": {},
    "scale": {},
}
TRANSFORMS = (*_ELEMENTWISE, *_LEARNING, "I", "C", "offset")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.float_power,
    ast.Mod: np.mod,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_DEEPEST = 50
#: The most degrees of freedom, or the highest degree, of a polynomial or spline.
_WIDEST_BASIS = 200


class Expression:
    """One factor of a term. What its transforms learn is kept in the `state` passed to `evaluate`."""

    def __init__(self, text: str, is_column: bool) -> None:
        self.text = text
        self.columns: list[str] = []
        self.is_offset = False
        self._quoted: dict[str, str] = {}
        #: The calls of transforms that learn from the rows.
        self._learners: list[tuple[str, ast.Call]] = []
        if is_column:
            self._tree: ast.expr = ast.Name(text)
        else:
            # Quoted names become placeholders, and ^ is a power, as in R.
            source = re.sub(r"""`[^`]*`|'[^']*'|"[^"]*"|\^""", self._rewrite, text)
            self._tree = ast.parse(source, mode="eval").body
        match self._tree:
            case ast.Call(func=ast.Name(id="offset"), args=[inner], keywords=[]):
                self._tree, self.is_offset = inner, True
        self._check(self._tree, 0)

    def _rewrite(self, found: re.Match[str]) -> str:
        if not found[0].startswith("`"):
            return "**" if found[0] == "^" else found[0]
        placeholder = f"_quoted_{len(self._quoted)}"
        self._quoted[placeholder] = found[0][1:-1]
        return placeholder

    def _column_name(self, node: ast.expr) -> str | None:
        match node:
            case ast.Name(id=name):
                return self._quoted.get(name, name)
            case ast.Attribute(value=owner, attr=name) if (prefix := self._column_name(owner)) is not None:
                return f"{prefix}.{name}"
        return None

    def _check(self, node: ast.expr, depth: int) -> None:
        if depth > _DEEPEST:
            raise ValueError(f"The formula is nested more than {_DEEPEST} deep.")
        if (name := self._column_name(node)) is not None:
            self.columns.append(name)
            return
        match node:
            case ast.Constant(value=str() | int() | float()):
                parts = []
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                pass
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                parts = [operand]
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                parts = [left, right]
            case ast.Call(func, [_, *_] as args, keywords) if all(str(word.arg)[0].islower() for word in keywords):
                called = self._transform_name(func)
                if called == "offset":
                    raise ValueError(f"offset() takes one column and must be a term of its own, unlike in {self.text}.")
                if called not in TRANSFORMS:
                    raise ValueError(f"A formula cannot call {called}. {suggestion(called, TRANSFORMS)}")
                self._learners += [(called, node)] * (called in _LEARNING)
                parts = [*args, *(word.value for word in keywords)]
            case _:
                raise ValueError(
                    f"A formula cannot hold {ast.unparse(node)}. It takes columns, numbers and transforms."
                )
        for part in parts:
            self._check(part, depth + 1)

    def _transform_name(self, node: ast.expr) -> str:
        return (self._column_name(node) or ast.unparse(node)).removeprefix("np.")

    def evaluate(self, columns: Mapping[str, Column], state: dict[str, Any]) -> Column:
        """Labels, one number a row, or a matrix with one column for each function of a basis."""
        try:
            value = self._value(self._tree, columns, state)
        except DataError:
            raise
        except (TypeError, ValueError, OverflowError, np.linalg.LinAlgError) as error:
            raise ValueError(f"Cannot compute {self.text} in the formula: {error}") from None
        if not isinstance(value, Labels | np.ndarray) or not self.columns:
            raise ValueError(f"{self.text} in the formula must use a column.")
        return value

    @property
    def learns(self) -> bool:
        return bool(self._learners)

    def measures(self, columns: Mapping[str, Column]) -> dict[str, Array]:
        """What its transforms learn from, for those that can learn from a summary of it."""
        found = {}
        for name, call in self._learners:
            options, is_nested = (
                {word.arg for word in call.keywords},
                any(o is not call and o in ast.walk(call) for _, o in self._learners),
            )
            is_simple = name in ("center", "scale") and not (options or call.args[1:])
            is_placed = name == "bs" and "df" not in options and not call.args[1:]
            if is_nested or not (is_simple or is_placed or name == "poly"):
                raise ValueError(f"{self.text} {NEEDS_MEMORY} Or use poly, or bs with knots=[…].")
            found[f"{self.text} {ast.unparse(call)}"] = as_numbers(self._value(call.args[0], columns, {}), self.text)
        return found

    def states_from(self, summaries: Mapping[str, Sample]) -> dict[str, Any]:
        """The states that the formula library would reach on the rows that were summarised."""
        states = {}
        for name, call in self._learners:
            points = summaries[f"{self.text} {ast.unparse(call)}"].first.points
            sizes = [*call.args[1:2], *(word.value for word in call.keywords if word.arg == "degree")]
            states[ast.unparse(call)] = _state(name, points, self._value(sizes[0], {}, {}) if sizes else 1)
        return states

    def _value(self, node: ast.expr, columns: Mapping[str, Column], state: dict[str, Any]) -> Any:
        def value(part: ast.expr) -> Any:
            return self._value(part, columns, state)

        def number(part: ast.expr) -> Any:
            found = value(part)
            name = f"column {self._column_name(part) or ast.unparse(part)!r} in {self.text}"
            return as_numbers(found, name) if isinstance(found, Labels | np.ndarray) else found

        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [value(item) for item in items]
            case ast.UnaryOp(operand=operand):
                return -number(operand)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as op], [ast.Constant(value=str() as label)]):
                return _OPERATORS[type(op)](as_labels(value(left)).codes_in((label,)), 0)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return _OPERATORS[type(op)](number(left), number(right))
            case ast.Call(func, [first, *rest], keywords):
                name = self._transform_name(func)
                args, options = [value(arg) for arg in rest], {str(word.arg): value(word.value) for word in keywords}
                if name == "C":
                    return _as_factor(value(first), state, *args, **options)
                if name in _LEARNING:
                    return _learnt(name, number(first), args, options, state.setdefault(ast.unparse(node), {}))
                if args or options:
                    raise TypeError(f"{name} takes one argument.")
                return value(first) if name == "I" else _ELEMENTWISE[name](number(first))
        return columns[str(self._column_name(node))]


def _as_factor(column: Column, state: dict[str, Any], base: Any = None) -> Labels:
    labels = as_labels(column)
    if base is None or "levels" in state:
        return labels
    if base not in labels.seen().levels:
        raise DataError(f"The base level {base!r} does not occur. {suggestion(str(base), labels.levels)}")
    levels = (base, *(level for level in labels.levels if level != base))
    return Labels(labels.codes_in(levels), levels)


def _learnt(name: str, x: Any, args: list[Any], options: dict[str, Any], state: dict[str, Any]) -> Any:
    from formulaic.transforms import TRANSFORMS as LIBRARY

    for size in (*args[:1], options.get("df"), options.get("degree")):
        if isinstance(size, int | float) and size > _WIDEST_BASIS:
            raise ValueError(f"the limit on its size is {_WIDEST_BASIS}.")
    result = LIBRARY[name](x, *args, **_LEARNING[name] | options, _state=state)
    result = getattr(result, "__wrapped__", result)
    return np.column_stack(list(result.values())) if isinstance(result, dict) else np.asarray(result)


def _state(name: str, points: Points, degree: int) -> dict[str, Any]:
    mean, sd = points.moments
    if name in ("center", "scale"):
        return {
            "ddof": 1,
            "center": mean,
            "scale": sd * np.sqrt(points.total / (points.total - 1)) if name == "scale" else None,
        }
    if name != "poly":
        return {}
    # The three-term recurrence of orthogonal polynomials.
    alpha, norms, before, here = {}, {-1: 1.0}, 0.0 * points.y, 0.0 * points.y + 1
    for k in range(min(degree, _WIDEST_BASIS) + 1):
        norms[k] = points.total * points.mean(here**2)
        alpha[k] = points.total * points.mean(points.y * here**2) / norms[k]
        before, here = here, (points.y - alpha[k]) * here - norms[k] / norms[k - 1] * before
    return {"alpha": alpha, "norms2": norms}
