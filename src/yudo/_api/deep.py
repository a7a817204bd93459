"""Fitting a deep model. JAX is imported only once the data have passed their checks."""

import time
import warnings
from collections.abc import Mapping
from typing import Any

from yudo._data.examples import read_examples
from yudo._data.rows import Rows
from yudo._data.streams.examples import surveyed_examples
from yudo._data.streams.source import as_source
from yudo._deep.layout import Layout, support_of
from yudo._models.deep import VAE, Deep
from yudo._results.fit import Fit


def examples_for(model: Deep, y: Any, data: Any, weights: Any, missing: str) -> tuple[Rows, Layout]:
    if streamed := as_source(y, data, weights):
        rows, shown, form = surveyed_examples(*streamed, missing, model.likelihood)
    else:
        rows, form = read_examples(y, data, weights, missing)
        shown = rows
    return rows, support_of(shown, form, model.likelihood, greys=isinstance(model, VAE))


def fit_deep(model: Deep, rows: Rows, layout: Layout, start: Mapping[str, Any], seed: int | None) -> Fit:
    began = time.monotonic()
    from yudo._deep.training import train
    from yudo._results.deep_fit import DiffusionFit, VAEFit

    trained = train(model, layout, rows, start, seed, began)
    if trained.record.ending == "interrupted":
        onward = "Fit again to resume" if model.checkpoint else "Pass its params as start= to go on"
        warnings.warn(f"Training was interrupted, and this is the best fit so far. {onward}.", stacklevel=4)
    return (VAEFit if isinstance(model, VAE) else DiffusionFit)(model, trained, rows)
