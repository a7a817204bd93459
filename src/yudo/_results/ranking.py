"""The result of `yudo.compare`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from yudo._results.fit import Fit
from yudo._results.fit_report import observations
from yudo._results.report import Report, Reported, jsonable


def model_name(model: Any) -> str:
    return str(model._text("{:g}".format)).replace("()", "")


class Ranking(Reported):
    """Fits of several models to the same data, best first."""

    def __init__(
        self,
        fits: Sequence[Fit],
        failures: dict[str, str],
        notes: Sequence[str],
        by: str,
        held_out: Sequence[tuple[float, float]] | None = None,
    ) -> None:
        order = sorted(range(len(fits)), key=lambda i: -held_out[i][0] if held_out else getattr(fits[i], by))
        self._by = by
        self.fits = [fits[i] for i in order]
        #: For each model that could not be fitted, the reason.
        self.failures = failures
        #: What was decided about the data, and how to decide otherwise.
        self.notes = list(notes)
        #: With `holdout=`, each fit's mean log-likelihood on the held-out rows, and its standard error.
        self.held_out = [held_out[i] for i in order] if held_out else None
        aics = np.array([fit.aic for fit in self.fits])
        self.delta_aic: list[float] = (aics - aics.min()).tolist()
        support = np.exp(np.maximum(aics.min() - aics, -1400) / 2)
        #: Akaike weights: each model's share of the evidence, among these models.
        self.akaike_weights: list[float] = (support / support.sum()).tolist()

    @property
    def best(self) -> Fit:
        return self.fits[0]

    def __iter__(self) -> Iterator[Fit]:
        return iter(self.fits)

    def __len__(self) -> int:
        return len(self.fits)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values that strict JSON can hold."""
        ranking = [
            fit.to_dict()
            | {"delta_aic": self.delta_aic[i], "akaike_weight": self.akaike_weights[i]}
            | ({"held_out": self.held_out[i][0], "held_out_se": self.held_out[i][1]} if self.held_out else {})
            for i, fit in enumerate(self.fits)
        ]
        return dict(jsonable({"ranking": ranking, "failures": self.failures, "notes": self.notes}))

    def _report(self) -> Report:
        header = ["model", "params", "log-likelihood", "AIC", "ΔAIC", "BIC", "weight"]
        rows = []
        for i, fit in enumerate(self.fits):
            name = model_name(fit.model) + " *" * (fit.status == "boundary")
            figures = [f"{value:,.2f}" for value in (fit.loglik, fit.aic, self.delta_aic[i], fit.bic)]
            rows.append([name, str(fit.n_params), *figures, f"{self.akaike_weights[i]:.3f}"])
            if self.held_out:
                rows[-1].append("{:.4f} ± {:.4f}".format(*self.held_out[i]))
        notes = list(self.notes)
        if any(fit.status == "boundary" for fit in self.fits):
            notes.append("* At an edge of its parameters, where it becomes a simpler distribution.")
        notes += [
            f"The log-likelihood of {model_name(fit.model)} is not exact ({fit.loglik_kind})."
            for fit in self.fits
            if fit.loglik_kind not in ("exact", "quadrature")
        ]
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.failures.items():
            by_reason.setdefault(reason.replace(name, "{}", 1) if "{" not in reason else reason, []).append(name)
        notes += [f"Failed: {', '.join(names)}. {why.replace('{}', names[0], 1)}" for why, names in by_reason.items()]
        criterion = "log-likelihood on held-out rows" if self.held_out else self._by.upper()
        title = f"Models fitted to {observations(self.best._maximum)}, ranked by {criterion}"
        return Report(title, header + ["held out, per row"] * bool(self.held_out), rows, notes)
