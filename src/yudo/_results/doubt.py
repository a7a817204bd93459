"""Errors for users who doubt their model: the sandwich and the bootstrap."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from yudo._errors import FitError
from yudo._families.family import Role
from yudo._inference.crossing import signed_root
from yudo._inference.information import Information
from yudo._inference.profile import allowed_drop
from yudo._inference.search import Maximum, maximise
from yudo._numerics.arrays import Array, Numbers, Params, plain
from yudo._numerics.lazy import cached_property
from yudo._progress import tracked
from yudo._results.report import Report, Reported, figure


def entry_names(values: Params) -> list[str]:
    """A name for each number among `values`, with arrays laid out flat."""
    return [
        f"{key}[{', '.join(map(str, place))}]" if place else key
        for key, value in values.items()
        for place in np.ndindex(np.shape(value))
    ]


class Errors(Reported):
    """Standard errors and intervals that do not assume the model to be right."""

    def __init__(
        self, method: str, params: Params, stderr: Params, vcov: Callable[[], Array], draws: Params | None = None
    ) -> None:
        self.method, self._vcov = method, vcov
        self.params = {key: plain(value) for key, value in params.items()}
        self.stderr = {key: plain(stderr[key]) if key in stderr else None for key in params}
        self.vcov_names = entry_names(stderr)
        #: The bootstrap's estimates, replicates along the first axis.
        self.draws = draws

    @cached_property
    def vcov(self) -> Array:
        return self._vcov()

    def confint(self, level: float = 0.95) -> dict[str, tuple[Numbers, Numbers]]:
        """Percentile intervals from a bootstrap; from a sandwich, the estimate ± a multiple of its error."""
        z = signed_root(allowed_drop(level))
        if self.draws is None:
            errors = {key: error for key, error in self.stderr.items() if error is not None}
            return {key: (self.params[key] - z * error, self.params[key] + z * error) for key, error in errors.items()}
        tails = [(1 - level) / 2, (1 + level) / 2]
        ends = {key: np.quantile(draws, tails, axis=0, method="inverted_cdf") for key, draws in self.draws.items()}
        return {key: (plain(low), plain(high)) for key, (low, high) in ends.items()}

    def _report(self) -> Report:
        intervals, rows = self.confint(), []
        for key, value in self.params.items():
            errors = np.broadcast_to(np.array(self.stderr[key]), np.shape(value)).ravel()
            for i, (name, error) in enumerate(zip(entry_names({key: value}), errors, strict=True)):
                span = " to ".join(figure(np.ravel(end)[i], error) for end in intervals.get(key, ())) or "–"
                rows.append([name, figure(np.ravel(value)[i], error), figure(error), span])
        return Report(f"Errors by {self.method}", ["", "estimate", "std. error", "95% interval"], rows[:200])


def _require_independent_rows(maximum: Maximum, method: str) -> None:
    family = maximum.likelihood.family
    if not family.separable or family.extra:
        raise ValueError(
            f"The {method} needs a log-likelihood that is a plain sum over rows, "
            "but this one has an extra term, or its rows depend on each other or on outside arrays."
        )


def sandwich(maximum: Maximum, information: Information, clusters: Array | None) -> Errors:
    _require_independent_rows(maximum, "sandwich")
    covariance = information.sandwich(clusters)
    method = "the sandwich" + ("" if clusters is None else f", over {clusters.max() + 1:,} clusters")
    return Errors(method, maximum.estimates, covariance.stderr, covariance.matrix)


def bootstrap(maximum: Maximum, replicates: int, clusters: Array | None, rng: np.random.Generator) -> Errors:
    _require_independent_rows(maximum, "bootstrap")
    if replicates < 2:
        raise ValueError(f"replicates must be at least 2, not {replicates!r}.")
    likelihood = maximum.likelihood
    weights = likelihood.sample.in_row_order(lambda block: block.frequencies)
    start = None if maximum.edges or maximum.best.face.path else maximum.estimates
    found, reason = [], ""
    for _ in tracked(range(replicates), "Resampling"):
        if clusters is None:
            counts = rng.multinomial(max(round(weights.sum()), 2), weights / weights.sum()).astype(float)
        else:
            size = clusters.max() + 1
            counts = weights * np.bincount(rng.integers(size, size=size), minlength=size)[clusters]
        try:
            found.append(
                maximise(replace(likelihood, sample=likelihood.sample.reweighted(counts)), start=start).estimates
            )
        except FitError as error:
            reason = str(error)
    failed = replicates - len(found)
    if failed > replicates / 5:
        raise FitError(f"{failed} of {replicates} resamples have no maximum, so the rest would mislead. {reason}")
    draws = {key: np.array([estimates[key] for estimates in found]) for key in maximum.estimates}
    for key, param in likelihood.constants.items():
        if param.role is Role.ANGLE:
            draws[key] = maximum.estimates[key] + np.angle(np.exp(1j * (draws[key] - maximum.estimates[key])))
    finite = {key: values for key, values in draws.items() if np.isfinite(values).all()}

    def vcov() -> Array:
        flat = [values.reshape(len(found), -1) for values in finite.values()]
        return np.atleast_2d(np.cov(np.hstack(flat), rowvar=False)) if flat else np.zeros((0, 0))

    method = f"{len(found):,} bootstrap resamples of {'rows' if clusters is None else 'clusters'}"
    method += f" ({failed} more had no maximum)" * bool(failed)
    return Errors(method, maximum.estimates, {key: v.std(axis=0, ddof=1) for key, v in finite.items()}, vcov, draws)
