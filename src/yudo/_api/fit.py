"""`yudo.fit`."""

from collections.abc import Mapping
from typing import Any

from yudo._api.deep import examples_for, fit_deep
from yudo._data.rows import Rows
from yudo._errors import choice
from yudo._inference.search import METHODS, maximise
from yudo._models.binding import bind
from yudo._models.deep import Deep
from yudo._models.latent.model import Latent
from yudo._models.mixtures.model import Mixture
from yudo._models.model import Model
from yudo._models.surveying import rows_for
from yudo._models.text import as_model
from yudo._numerics.arrays import quiet
from yudo._results.fit import Fit
from yudo._results.latent_fit import LatentFit
from yudo._results.mixed_fit import MixedFit
from yudo._results.mixture_fit import MixtureFit

_RESULTS: dict[type, type[Fit]] = {Mixture: MixtureFit, Latent: LatentFit}


@quiet
def fit(
    model: Model | str,
    y: Any,
    *,
    data: Any = None,
    weights: Any = None,
    missing: str = "raise",
    start: Mapping[str, Any] | None = None,
    method: str = "auto",
    seed: int | None = 0,
) -> Fit:
    """Fit `model` to `y` by maximum likelihood.

    Args:
        model: A model such as `Weibull(shape=2)`, or its text.
        y: A list, an array, a pandas or Polars column, the name of a column of `data`, or `Censored` rows.
        data: A data frame or a dict of columns; or, to stream, Parquet files, a lazy frame or a Dask data frame.
        weights: How often each row occurred. A row of weight 0 is ignored, whatever it holds.
        missing: "raise", or "drop" to leave out rows with a missing value in any column used.
        start: Starting values by name. They are never needed; the search tries them beside its own.
        method: "auto", "exact" (a closed form), "newton", "gradient" (first-order descent), "em" or "elbo".
        seed: For a mixture's starts, a Latent model's draws and a deep model's training. Nothing else is random.

    Raises:
        DataError: The data are missing or empty, or the model cannot have produced them.
        FitError: The likelihood has no maximum, or it was not found.

    >>> fit("bernoulli", [1, 1, 1, 1, 0]).params
    {'p': 0.8}
    """
    model = as_model(model)
    choice(method, "method", METHODS)
    if start is not None and not isinstance(start, Mapping):
        raise TypeError("start must be a dict of values by name, such as {'shape': 2}.")
    if isinstance(model, Deep):
        if method not in ("auto", "elbo", "gradient"):
            raise ValueError(f"A {type(model).__name__} is fitted by gradient descent on the ELBO, not by {method!r}.")
        return fit_deep(model, *examples_for(model, y, data, weights, missing), start or {}, seed)
    return fit_rows(model, rows_for([model], y, data, weights, missing), data, method, start, seed)


def fit_rows(
    model: Model,
    rows: Rows,
    data: Any,
    method: str = "auto",
    start: Mapping[str, Any] | None = None,
    seed: int | None = 0,
) -> Fit:
    maximum = maximise(bind(model, rows), method, dict(start or {}), seed)
    result = MixedFit if maximum.likelihood.has_effects else _RESULTS.get(type(model), Fit)
    return result(model, maximum, rows, data, {"method": method, "start": dict(start or {}), "seed": seed})
