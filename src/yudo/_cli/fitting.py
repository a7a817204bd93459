"""What `yudo fit` and `yudo posterior` do: from a file and options to a result."""

import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from yudo._api.candidates import KINDS
from yudo._api.compare import compare
from yudo._api.fit import fit
from yudo._api.posterior import posterior
from yudo._data.arrays import read_array
from yudo._data.censored import Censored
from yudo._data.columns import Column, Located, as_numbers
from yudo._errors import DataError, listing
from yudo._models.binding import needed_columns
from yudo._models.deep import Deep
from yudo._models.model import Model
from yudo._models.text import as_model
from yudo._results.fit import Fit
from yudo._results.fit_report import shown_intervals
from yudo._results.posterior import Posterior, UnreliableWarning
from yudo._results.ranking import Ranking
from yudo._results.report import Report, jsonable

if TYPE_CHECKING:
    from yudo._data.files import FileTable


@dataclass(frozen=True)
class Request:
    file: str
    columns: list[str]
    models: list[str]
    weights: str | None
    event: str | None
    lower: str | None
    upper: str | None
    encoding: str | None
    delimiter: str | None
    decimal: str | None
    holdout: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if (self.lower is None) != (self.upper is None):
            raise ValueError("--lower and --upper go together.")
        if self.lower and (self.event or self.columns):
            raise ValueError("--lower and --upper take the place of --column and --event.")
        if self.event and len(self.columns) > 1:
            raise ValueError("--event goes with a single --column of times.")
        if self.decimal not in (None, ".", ","):
            raise ValueError("--decimal must be . or ,")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\n\r'):
            raise ValueError("--delimiter must be one plain character, or the word tab.")

    @property
    def separator(self) -> str | None:
        return "\t" if self.delimiter in ("tab", "\\t") else self.delimiter


@dataclass(frozen=True)
class Outcome:
    result: Fit | Ranking | Posterior
    columns: list[str]

    def reports(self) -> list[Report]:
        first = self.result._report()
        best = [self.result.best._report()] if isinstance(self.result, Ranking) else []
        return [replace(first, title=f"{', '.join(self.columns)}: {first.title}"), *best]

    def to_dict(self) -> dict[str, Any]:
        values: dict[str, Any] = self.result.to_dict() | {"columns": self.columns}
        best, entry = (
            (self.result.best, values["ranking"][0]) if isinstance(self.result, Ranking) else (self.result, values)
        )
        if isinstance(best, Fit) and best._has_aic:
            intervals, is_profiled = shown_intervals(best, list(best.params))
            entry |= {"confint": jsonable(intervals), "confint_method": "profile" if is_profiled else "wald"}
        return values


def run_fit(request: Request) -> Outcome:
    kind = request.models[0] if len(request.models) == 1 and request.models[0] in KINDS else None
    models = [] if kind else [as_model(text) for text in request.models]
    y, options, columns = _read(request, models)
    if len(models) == 1 and not getattr(models[0], "_choices", ()) and request.holdout is None:
        return Outcome(fit(models[0], y, **options), columns)
    return Outcome(compare(y, models or kind, holdout=request.holdout, **options), columns)


def run_posterior(request: Request, priors: list[str]) -> Outcome:
    pairs = [re.fullmatch(r"\s*(.+?)\s*=\s*(\w+\([^()]*\))\s*", text) for text in priors]
    if not all(pairs):
        raise ValueError("Write each --prior as NAME=TEXT, such as 'rate.x=Normal(0, 1)'.")
    model = as_model(request.models[0])
    y, options, columns = _read(request, [model])
    named = {pair[1]: pair[2] for pair in pairs if pair}
    with warnings.catch_warnings():
        # The output itself carries the verdict.
        warnings.simplefilter("ignore", UnreliableWarning)
        return Outcome(posterior(model, y, priors=named, **options), columns)


def _read(request: Request, models: list[Model]) -> tuple[Any, dict[str, Any], list[str]]:
    """What to pass as y, the other arguments about the data, and the names of y's columns."""
    from yudo._data.files import read_table

    if (array := read_array(request.file)) is not None:
        if request.columns or request.weights or request.event or request.lower:
            raise ValueError(f"{request.file} holds an array, which has no columns to name.")
        return array, {"missing": "drop", "seed": request.seed}, [Path(request.file).name]
    table = read_table(request.file, request.encoding, request.separator, request.decimal)
    others = [name for model in models for name in needed_columns(model)] + (
        [request.weights] if request.weights else []
    )
    data = Located({name: table[name] for name in others}, table.where)
    y, columns = _response(request, table, data, models)
    return (
        y,
        {"data": data, "weights": request.weights, "missing": "drop", "seed": request.seed},
        [table.cells(name).name for name in columns],
    )


def _response(request: Request, table: "FileTable", data: Located, models: list[Model]) -> tuple[Any, list[str]]:
    """What to pass as y, and the columns that it uses, which are added to `data`."""
    if request.lower and request.upper:
        lower, upper = (as_numbers(table[name], f"column {name!r}") for name in (request.lower, request.upper))
        # One empty end means no limit; two mean a missing row.
        data[request.lower] = np.where(np.isnan(lower) & ~np.isnan(upper), -np.inf, lower)
        data[request.upper] = np.where(np.isnan(upper) & ~np.isnan(lower), np.inf, upper)
        return Censored(request.lower, request.upper), [request.lower, request.upper]
    if request.event:
        data[request.event] = table.cells(request.event).flags
    is_deep = any(isinstance(model, Deep) for model in models)
    columns = request.columns or table.usable(list(data), labels_too=is_deep)
    is_multivariate = is_deep or (bool(models) and all(model._family.support.ndim for model in models))
    if not columns:
        raise DataError("The file has no column left to fit.")
    if len(columns) > 1 and not (request.columns or is_multivariate):
        raise DataError(f"Say which column to fit with --column: {listing(columns, most=30)}.")
    for name in columns:
        data[name] = table[name] if is_deep else _values(table, name, models)
    if request.event:
        return Censored.right(columns[0], request.event), columns
    return columns[0] if len(columns) == 1 else columns, columns


def _values(table: "FileTable", name: str, models: list[Model]) -> Column:
    """A column; a model of labels takes even one that mixes numbers and words."""
    if not models or not all(hasattr(model._family, "labels") for model in models):
        return table[name]
    cells = table.cells(name)
    if any(isinstance(label, str) for model in models for label in getattr(model._family, "labels", None) or ()):
        return cells.labels
    try:
        return cells.column
    except DataError:
        if any(model._family.name != "Categorical" for model in models):
            raise
        return cells.labels
