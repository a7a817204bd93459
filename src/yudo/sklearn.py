"""Any yudo model as a scikit-learn estimator, for `Pipeline` and `GridSearchCV`. Needs the extra `sklearn`."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from yudo._api.fit import fit
from yudo._data.censored import Censored
from yudo._data.columns import Table
from yudo._models.binding import needed_columns
from yudo._models.model import Model, Seed, is_formula
from yudo._models.text import as_model
from yudo._numerics.arrays import Array

__all__ = ["Estimator"]


class Estimator(BaseEstimator):  # type: ignore[misc]
    """A model of X or, where the model uses columns, of y given X.

    The columns of an array are called x0, x1…, and the formula "~ ." takes all columns. `response` says where in X
    to find y, as a column's name or as `Censored` column names, so that it is split along with its rows.

    >>> search = GridSearchCV(Estimator(), {"model": ["gamma", "weibull", "lognormal"]})  # doctest: +SKIP
    """

    def __init__(self, model: Model | str = "normal", response: str | Censored | None = None) -> None:
        self.model, self.response = model, response

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        validate_data(self, X, skip_check_array=True)
        model, data = as_model(self.model), self._table(X)
        own = self.response._sources.values() if isinstance(self.response, Censored) else [self.response]
        taken = [name for name in own if isinstance(name, str)]
        everything = "~ " + " + ".join(f"`{name}`" for name in data if name not in taken)
        slots = {k: everything if is_formula(v) and v.replace(" ", "") == "~." else v for k, v in model._slots.items()}
        model = Model._of(model._family, slots) if slots else model
        self.fit_ = fit(model, self._response(model, X, y), data=data, weights=sample_weight)
        return self

    def _table(self, X: Any) -> dict[str, Any]:
        if hasattr(X, "columns"):
            return {name if isinstance(name, str) else f"x{name}": X[name] for name in Table(X).names}
        array = np.asarray(X.toarray() if hasattr(X, "toarray") else X)
        return {f"x{i}": column for i, column in enumerate(array.reshape(len(array), -1).T)}

    def _response(self, model: Model, X: Any, y: Any) -> Any:
        if self.response is not None:
            return self.response
        if not needed_columns(model):
            return X if y is None else y
        if y is None:
            raise ValueError(f"{model!r} is a model of y given X, so it needs y.")
        return y

    def _fitted_table(self, X: Any) -> dict[str, Any]:
        check_is_fitted(self)
        validate_data(self, X, skip_check_array=True, reset=False)
        return self._table(X)

    def score_samples(self, X: Any, y: Any = None) -> Array:
        """The log-likelihood of each row."""
        data = self._fitted_table(X)
        return self.fit_.score(self._response(self.fit_.model, X, y), data)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of a row, in nats."""
        return float(np.average(self.score_samples(X, y), weights=sample_weight))

    def predict(self, X: Any) -> Array:
        """Each row's expected value or, for a model of labels, its likeliest label."""
        data = self._fitted_table(X)
        distribution, rows = self.fit_.predict(data), len(Table(data))
        family = distribution._family
        if not family.is_nominal:
            mean = np.asarray(distribution.expectation())
            return np.broadcast_to(mean, (rows, *mean.shape[mean.ndim - family.support.ndim :])).copy()
        labels = np.array(getattr(family, "labels", None) or (0, 1))
        chances = np.array([np.broadcast_to(distribution.logpdf(label), rows) for label in labels.tolist()])
        return np.asarray(labels[chances.argmax(axis=0)])

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Array:
        """Draws from the fitted model, one in each row."""
        check_is_fitted(self)
        return np.asarray(self.fit_.sample(n_samples, random_state)).reshape(n_samples, -1)
