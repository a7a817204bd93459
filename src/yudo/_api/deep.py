"""Fitting a deep model. JAX is imported only once the data have passed their checks."""

import time
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from yudo._data.examples import Form
from yudo._data.rows import Rows
from yudo._deep.layout import Layout, support_of
from yudo._models.deep import VAE, Deep
from yudo._results.fit import Fit


def layout_for(model: Deep, rows: Rows, form: Form) -> Layout:
    return support_of(rows, form, model.likelihood, greys=isinstance(model, VAE))


def fit_deep(model: Deep, rows: Rows, layout: Layout, start: Mapping[str, Any], seed: int | None) -> Fit:
    began = time.monotonic()
    from yudo._deep.training import train
    from yudo._results.deep_fit import DiffusionFit, VAEFit

    assert isinstance(rows.y, np.ndarray)
    trained = train(model, layout, rows.y, rows.weights, start, seed, began)
    if trained.record.ending == "interrupted":
        onward = "Fit again to resume" if model.checkpoint else "Pass its params as start= to go on"
        warnings.warn(f"Training was interrupted, and this is the best fit so far. {onward}.", stacklevel=4)
    return (VAEFit if isinstance(model, VAE) else DiffusionFit)(model, trained, rows)
