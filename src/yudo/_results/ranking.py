"""The result of `yudo.compare`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from yudo._numerics.arrays import Array, quiet
from yudo._results.fit import Fit
from yudo._results.report import Report, Reported, jsonable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def model_name(model: Any) -> str:
    return str(model._text("{:g}".format)).replace("()", "")


@dataclass(frozen=True)
class HeldOut:
    #: For each fit, each held-out row's log-likelihood.
    scores: Array
    weights: Array

    def mean(self, values: Array) -> tuple[float, float]:
        """With its standard error."""
        mean = np.average(values, weights=self.weights)
        return float(mean), math.sqrt(np.average((values - mean) ** 2, weights=self.weights) / (self.weights.sum() - 1))


class Ranking(Reported):
    """Fits of several models to the same data, best first."""

    def __init__(
        self, fits: Sequence[Fit], failures: dict[str, str], notes: Sequence[str], by: str, held: HeldOut | None = None
    ) -> None:
        costs = -held.scores @ held.weights if held else [getattr(fit, by) for fit in fits]
        order = np.argsort(costs, kind="stable")
        self._by = by
        self.fits: list[Fit] = [fits[i] for i in order]
        #: For each model that could not be fitted, the reason.
        self.failures = failures
        #: What was decided about the data, and how to decide otherwise.
        self.notes = list(notes)
        #: With `holdout=`, each fit's mean log-likelihood on the held-out rows, and its standard error.
        self.held_out = [held.mean(held.scores[i]) for i in order] if held else None
        #: How far that lies behind the best. The rows are paired, so this error is the one that tells fits apart.
        self.behind = [held.mean(held.scores[order[0]] - held.scores[i]) for i in order] if held else None
        #: Whether each fit's figure is only a lower bound.
        self.is_bound = [fit.is_bound for fit in self.fits]
        aics = np.array([fit.aic for fit in self.fits] if all(fit._has_aic for fit in fits) else [])
        #: Empty, like `akaike_weights`, if there is a deep model.
        self.delta_aic: list[float] = (aics - aics.min(initial=np.inf)).tolist()
        support = np.exp(-np.minimum(self.delta_aic, 1400) / 2)
        #: Akaike weights: each model's share of the evidence, among these models.
        self.akaike_weights: list[float] = (support / support.sum()).tolist()

    @property
    def best(self) -> Fit:
        return self.fits[0]

    def __iter__(self) -> Iterator[Fit]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    @quiet
    def plot(self, top: int = 4) -> "Figure":
        """The leading fits together over the data, and how far the others lie behind."""
        from yudo._results.pictures.rankings import plot_ranking

        return plot_ranking(self, top)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values that strict JSON can hold."""
        ranking = [fit.to_dict() for fit in self.fits]
        for i, entry in enumerate(ranking):
            if self.delta_aic:
                entry |= {"delta_aic": self.delta_aic[i], "akaike_weight": self.akaike_weights[i]}
            if self.held_out and self.behind:
                names = "held_out", "held_out_se", "behind", "behind_se", "is_bound"
                entry |= dict(zip(names, (*self.held_out[i], *self.behind[i], self.is_bound[i]), strict=True))
        return dict(jsonable({"ranking": ranking, "failures": self.failures, "notes": self.notes}))

    def _figures(self, i: int) -> dict[str, str]:
        if self.held_out and self.behind:
            return {
                "held out, nats a row": "≥ " * self.is_bound[i] + "{:.4f} ± {:.4f}".format(*self.held_out[i]),
                "behind the best": "{:.4f} ± {:.4f}".format(*self.behind[i]) if i else "",
            }
        fit = self.fits[i]
        figures = {"log-likelihood": fit.loglik, "AIC": fit.aic, "ΔAIC": self.delta_aic[i], "BIC": fit.bic}
        return {key: f"{value:,.2f}" for key, value in figures.items()} | {"weight": f"{self.akaike_weights[i]:.3f}"}

    def _report(self) -> Report:
        rows = [
            [model_name(fit.model) + " *" * (fit.status == "boundary"), f"{fit.n_params:,}", *self._figures(i).values()]
            for i, fit in enumerate(self.fits)
        ]
        notes = list(self.notes)
        if any(fit.status == "boundary" for fit in self.fits):
            notes.append("* At an edge of its parameters, where it becomes a simpler distribution.")
        if any(self.is_bound):
            notes.append("≥ A lower bound: the model itself is at least this good.")
        notes += [
            f"The log-likelihood of {model_name(fit.model)} is not exact ({fit.loglik_kind})."
            for fit in self.fits
            if fit._has_aic and fit.loglik_kind not in ("exact", "quadrature")
        ]
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.failures.items():
            by_reason.setdefault(reason.replace(name, "{}", 1) if "{" not in reason else reason, []).append(name)
        notes += [f"Failed: {', '.join(names)}. {why.replace('{}', names[0], 1)}" for why, names in by_reason.items()]
        criterion = "log-likelihood on held-out rows" if self.held_out else self._by.upper()
        title = f"Models fitted to {self.best._observations()}, ranked by {criterion}"
        return Report(title, ["model", "params", *self._figures(0)], rows, notes)
