"""What `yudo score` and `yudo sample` do with a saved result."""

import io
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from yudo._api.load import load
from yudo._cli.reading import Request, read
from yudo._data.arrays import image_files, is_array
from yudo._data.columns import Located, missing_rows
from yudo._errors import DataError
from yudo._models.binding import needed_columns
from yudo._models.model import Model
from yudo._numerics.arrays import Array
from yudo._results.doubt import entry_names
from yudo._results.fit import Fit
from yudo._results.mixed_fit import MixedFit
from yudo._results.posterior import Posterior
from yudo._results.predictive import Simulator
from yudo._results.report import printable

if TYPE_CHECKING:
    import polars as pl


def _opened(path: str) -> tuple[Fit | Posterior, Model | None, dict[str, Any]]:
    """The result, its model, and the columns that it was fitted to."""
    result = load(path)
    if isinstance(result, Fit):
        return result, result.model, result._origin
    own = result._subject.simulate
    return result, own.model if isinstance(own, Simulator) else None, result._subject.origin


def run_score(path: str, request: Request) -> tuple[dict[str, Array], int]:
    """Columns to print, and how many rows were left out."""
    result, model, origin = _opened(path)
    fitted = origin.get("columns", [])
    if not (request.columns or request.flag or request.lower or is_array(request.file)):
        request = replace(request, **origin)
    is_same = sorted(map(str.casefold, request.columns or fitted)) == sorted(map(str.casefold, fitted))
    columns = fitted if is_same and (request.columns or request.flag) else request.columns
    found = read(replace(request, columns=columns, text=origin.get("text", [])), [model] if model else [])
    if found.lines is None:
        scores, files = np.asarray(result.score(found.y, found.data)), image_files(request.file)
        return ({"file": np.array(files, str)} if files else {"row": np.arange(1, len(scores) + 1)}) | {
            "loglik": scores
        }, 0
    gaps = [own for column in found.data.values() if (own := missing_rows(column)) is not None]
    if not len(kept := np.flatnonzero(~np.any([np.zeros(len(found.lines), bool), *gaps], axis=0))):
        raise DataError("Every row is missing a value.")
    data = Located({name: own[kept] for name, own in found.data.items()}, lambda i: found.data.where(int(kept[i])))
    places = (
        {"group": result._group_names(data)} if isinstance(result, MixedFit) else {"line": found.lines.to_numpy()[kept]}
    )
    scores = result.score(found.y, data)
    return {name: np.arange(1, len(scores) + 1) if own is None else own for name, own in places.items()} | {
        "loglik": scores
    }, len(found.lines) - len(kept)


def run_sample(
    path: str, n: int, seed: int | None, rows: Request | None, *, predictive: bool
) -> dict[str, Any] | Array:
    """Columns by name, or an array of images."""
    result, model, origin = _opened(path)
    needed, data = needed_columns(model) if model else [], None
    if predictive and not isinstance(result, Posterior):
        raise ValueError("--predictive is for a posterior. The draws of a fit are observations already.")
    if isinstance(result, Posterior) and not predictive:
        if rows:
            raise ValueError("--data goes with --predictive: the draws of parameters do not depend on rows.")
        draws = result.sample(n, seed)
        flat = np.hstack([value.reshape(n, -1) for value in draws.values()])
        return dict(zip(entry_names(result.mean), flat.T, strict=True))
    if bool(needed) != bool(rows):
        raise ValueError(
            "This model varies by row: give the rows with --data FILE." if needed else "This model takes no --data."
        )
    if rows:
        table = rows.table().whole(needed, origin.get("text", ()))
        data = Located({name: table[name] for name in needed}, table.where)
    if isinstance(result, Posterior):
        y = result.predictive(n, data, seed)
        y = y[np.arange(n), np.random.default_rng(seed).integers(y.shape[1], size=n)] if data else y
    else:
        y = result.sample(n, seed, data=data) if data else result.sample(n, seed)
    if isinstance(y, Mapping) or hasattr(y, "columns"):
        return {str(name): np.asarray(y[name]) for name in getattr(y, "columns", y)}
    if y.ndim > 2:
        return np.asarray(y)
    table, names = y.reshape(n, -1).T, origin.get("columns", [])
    names = (
        names if len(names) == len(table) else ["y"] if len(table) == 1 else [f"y{j + 1}" for j in range(len(table))]
    )
    return dict(zip(names, table, strict=True))


def as_csv(columns: Mapping[str, Array]) -> bytes:
    import polars as pl

    content = io.BytesIO()
    pl.DataFrame([_series(_inert(name), values) for name, values in columns.items()]).write_csv(content)
    return content.getvalue()


def _series(name: str, values: Array) -> "pl.Series":
    import polars as pl

    if values.dtype.kind in "biuf":
        is_whole = values.dtype.kind == "f" and np.all((np.rint(values) == values) & (np.abs(values) < 2**53))
        return pl.Series(name, values.astype(np.int64) if is_whole else values)
    shown = {
        label: _inert(label) if isinstance(label, str) else printable(str(label)) for label in set(values.tolist())
    }
    return pl.Series(name, [shown[label] for label in values.tolist()], pl.String)


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    return "'" * text.lstrip().startswith(tuple("=+-@＝＋－＠")) + printable(text)
