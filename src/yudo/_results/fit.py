"""The result of `yudo.fit`."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from yudo._data.columns import Table, as_labels, as_numbers, missing_rows
from yudo._data.rows import Rows, read_covariates, read_rows
from yudo._errors import DataError, listing, suggestion
from yudo._inference.attempt import Attempt
from yudo._inference.information import Information
from yudo._inference.newton import Ending
from yudo._inference.profile import Profiler
from yudo._inference.search import Maximum
from yudo._models.binding import needed_columns
from yudo._models.likelihood import Likelihood
from yudo._models.model import Model, Seed
from yudo._numerics.arrays import Array, Numbers, Params, plain, quiet
from yudo._numerics.lazy import cached_property
from yudo._numerics.links import CHOLESKY, SOFTMAX
from yudo._results import fitted
from yudo._results.doubt import Errors, bootstrap, entry_names, sandwich
from yudo._results.fit_report import fit_report, observations
from yudo._results.goodness import Goodness, goodness_of_fit
from yudo._results.report import Report, jsonable
from yudo._results.saving import Saved, without_rows
from yudo._results.streamed_scores import streamed_scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ERRORS = ("stderr", "vcov", "vcov_names")
_MOST_SAVED_ERRORS = 500


class Fit(Saved):
    """A model at the maximum of its likelihood. Print it to see the estimates and how far to trust them."""

    _has_aic = True
    _kind = "fit"
    _stored: ClassVar[tuple[str, ...]] = (
        *("params", "loglik", "loglik_kind", "loglik_se", "status", "method", "history", "n_params", "n_obs"),
        *("n_dropped", "_intervals", "_options", "_origin", "_headers", "_row_shape"),
    )
    #: The fitted rows, unless the fit was loaded; and then the report that it had.
    _kept: Rows | None = None
    _saved_report: Report | None = None

    def __init__(self, model: Model, maximum: Maximum, rows: Rows, data: Any, options: dict[str, Any]) -> None:
        self._maximum, self._kept, self._data, self._options = maximum, rows, data, options
        self._origin, self._headers, self._row_shape, method = (
            rows.origin,
            rows.headers,
            rows.y.shape[1:],
            options["method"],
        )
        self._information = Information(maximum)
        self._intervals: dict[tuple[float, str], tuple[Numbers, Numbers]] = {}
        best = maximum.best
        #: The model as it was given.
        self.model = model
        #: The estimates: parameters on their natural scale, coefficients on the link scale.
        self.params: Params = {key: plain(np.array(value)) for key, value in maximum.estimates.items()}
        #: The maximised log-likelihood in nats, with every constant.
        self.loglik = best.value + 0.0
        #: How `loglik` was computed, and its Monte Carlo error.
        self.loglik_kind, self.loglik_se = best.kind, best.error
        #: "converged", or "boundary" where the supremum is a distribution at an edge of the parameters.
        self.status = maximum.status
        self.method = method if method != "auto" else "newton" if best.face.path and not best.climb else best.method
        #: The log-likelihood at each iteration.
        self.history = list(best.climb.history) if best.climb else [self.loglik]
        total = maximum.likelihood.sample.total
        #: The number of observations: the rows, each counted as often as its weight says.
        self.n_obs = int(total) if total % 1 == 0 else total
        #: How many rows `missing="drop"` left out.
        self.n_dropped = rows.n_dropped

    @property
    def _rows(self) -> Rows:
        self._maximum.likelihood.sample.require_rows()
        assert self._kept is not None
        return self._kept

    @property
    def n_passes(self) -> int | None:
        """How often streamed rows have been read so far; None for rows in memory."""
        return self._kept.survey.stream.n_passes if self._kept and self._kept.survey else None

    @cached_property
    def n_params(self) -> int:
        """The number of free parameters, counting any that ended on the boundary."""
        links = {param.name: param.link for param in self._maximum.likelihood.free}
        sizes = ((links.get(key), np.size(value)) for key, value in self._maximum.estimates.items())
        return sum((n + math.isqrt(n)) // 2 if link is CHOLESKY else n - (link is SOFTMAX) for link, n in sizes)

    @property
    def is_bound(self) -> bool:
        """Whether `score` is, in expectation, only a lower bound on the log-likelihood."""
        return False

    @property
    def aic(self) -> float:
        return 2 * self.n_params - 2 * self.loglik

    @property
    def bic(self) -> float:
        return self.n_params * math.log(self.n_obs) - 2 * self.loglik

    @cached_property
    @quiet
    def stderr(self) -> Params:
        """Standard errors from the observed information; None on the boundary and for an end of the support."""
        self._check_rows_unchanged(cheap_if_summarised=True)
        known = self._information.covariance.stderr
        return {key: plain(known[key]) if key in known else None for key in self.params}

    @cached_property
    @quiet
    def vcov(self) -> Array:
        """The covariance of the estimates that have a standard error. `vcov_names` labels its rows."""
        self._check_rows_unchanged(cheap_if_summarised=True)
        return self._information.covariance.matrix()

    @cached_property
    @quiet
    def vcov_names(self) -> list[str]:
        self._check_rows_unchanged(cheap_if_summarised=True)
        return entry_names(self._information.covariance.stderr)

    @cached_property
    def _profiler(self) -> Profiler:
        return Profiler(self._maximum, self._information)

    @quiet
    def confint(self, level: float = 0.95, names: Iterable[str] | None = None) -> dict[str, tuple[Numbers, Numbers]]:
        """Profile-likelihood intervals `{name: (low, high)}`, for all the estimates or those in `names`."""
        keys = list(self.params) if names is None else [names] if isinstance(names, str) else list(names)
        for key in keys:
            if key not in self.params:
                raise ValueError(f"{key!r} is not among the estimates. {suggestion(key, self.params)}")
        if wanted := [key for key in keys if (level, key) not in self._intervals]:
            self._check_rows_unchanged(cheap_if_summarised=True)
            found = self._profiler.of_estimates(level, wanted)
            self._intervals |= {(level, key): (plain(low), plain(high)) for key, (low, high) in found.items()}
        return {key: self._intervals[level, key] for key in keys}

    @quiet
    def interval(self, f: Callable[[Model], Numbers], level: float = 0.95, data: Any = None) -> tuple[Numbers, Numbers]:
        """The profile-likelihood interval of a function of the distribution, as `lambda d: d.quantile(0.99)`.

        A regression needs `data`, the row to evaluate it for. Several rows, or several values of `f`, give arrays.
        """
        self._check_rows_unchanged(cheap_if_summarised=True)
        if not callable(f):
            raise TypeError("interval takes a function of the distribution. For a parameter, use confint(names=...).")
        rows = self._new_rows(data, "interval")

        def values(face: Likelihood, estimates: Params) -> Array:
            distribution = fitted.for_new_rows(self.model, face, estimates, rows)
            return np.asarray(f(fitted.of_rows(distribution, 0) if rows and len(rows.y) == 1 else distribution), float)

        centre = values(self._maximum.best.face, self._maximum.best.estimates)
        if np.isnan(centre).any():
            raise ValueError("The function gives NaN for the fitted distribution, so it has no interval.")
        ends = np.empty((2, *centre.shape))
        for place in np.ndindex(centre.shape):
            ends[:, *place] = self._profiler.of_function(lambda *at, place=place: float(values(*at)[place]), level)
        return plain(ends[0]), plain(ends[1])

    @cached_property
    @quiet
    def dist(self) -> Model:
        """The fitted distribution. Where parameters vary by row, it has one value for each fitted row."""
        if self._maximum.likelihood.sample.has_columns:
            self._maximum.likelihood.sample.require_rows()
        return fitted.for_fitted_rows(self._maximum)

    @quiet
    def predict(self, data: Any) -> Model:
        """The distribution of each row of `data`, as one model whose parameters are arrays."""
        rows = self._new_rows(data, "predict")
        return self._for(rows) if rows else self.dist

    def _for(self, rows: Rows) -> Model:
        return fitted.for_new_rows(self.model, self._maximum.best.face, self._maximum.best.estimates, rows)

    def _new_rows(self, data: Any, verb: str) -> Rows | None:
        if not self._maximum.likelihood.sample.has_columns:
            return None
        if data is None:
            raise ValueError(f"This model's distribution differs from row to row, so {verb} needs data= with the rows.")
        return read_covariates(data, needed_columns(self.model))

    @quiet
    def score(self, y: Any, data: Any = None) -> Array:
        """The log-likelihood of each row, in nats. Minus its mean is the cross-entropy."""
        streamed = streamed_scores(self, self.model, y, data)
        return self._scores(self._read(y, data)) if streamed is None else streamed

    def _read(self, y: Any, data: Any) -> Rows:
        """New observations, laid out like the fitted ones."""
        if Table(data).has_columns(y) and sorted(y) == sorted(fitted_order := self._origin.get("columns", ())):
            y = fitted_order
        rows = read_rows([y] if isinstance(y, int | float) else y, data, None, needed_columns(self.model))
        if self._row_shape:
            if (width := len(rows.headers) or rows.y.shape[-1]) != (own := self._row_shape[0]):
                raise DataError(f"The model was fitted to rows of {own} values, but {rows.name} has {width}.")
            if rows.headers != self._headers and set(rows.headers) == set(self._headers):
                raise DataError(f"The columns of {rows.name} must be in the fitted order: {listing(self._headers)}.")
        return rows

    def _scores(self, rows: Rows) -> Array:
        distribution = self._for(rows)
        if rows.y.ndim > 1 and not self._maximum.likelihood.family.support.ndim and not self._row_shape:
            raise DataError(f"The model was fitted to one column, but {rows.name} has several.")
        if rows.upper is None:
            return np.atleast_1d(distribution.logpdf(rows.y))
        return np.asarray(distribution._log_between(as_numbers(rows.y, rows.name), rows.upper))

    @quiet
    def sample(self, n: int, seed: Seed = None, *, data: Any = None) -> Numbers:
        """n draws. Where parameters vary by row, each is for a row picked at random: a fitted one, or one of `data`."""
        if not self._maximum.likelihood.sample.has_columns:
            return self.dist.sample(n, seed)
        rows, rng = self._rows_to_sample(data), np.random.default_rng(seed)
        picked = rng.choice(len(rows.y), n, p=None if rows.weights is None else rows.weights / rows.weights.sum())
        return fitted.of_rows(self._afresh(rows, rng), picked).sample(1, rng)[0]

    def _rows_to_sample(self, data: Any) -> Rows:
        is_held = data is None and self._maximum.likelihood.sample.is_held
        rows = self._rows if is_held else self._new_rows(data, "sample")
        assert rows is not None
        return rows

    def _afresh(self, rows: Rows, rng: np.random.Generator) -> Model:
        """The distribution of new observations with the covariates of these rows."""
        return self._for(rows)

    @quiet
    def plot(self, kind: str = "auto", **options: Any) -> "Figure":
        """A Matplotlib figure. By default it shows the fit over the data, or a regression's residuals.

        Args:
            kind: "density", "cdf", "qq", "probability", "return_levels", "residuals", "profile" or "history".
            options: `level` for bands and profiles, `names` of the estimates to profile, and `per_year`, the rows in
                a year, for return levels.
        """
        from yudo._results.pictures.fits import plot_fit

        return plot_fit(self, kind, **options)

    @quiet
    def gof(self, replicates: int = 499, seed: Seed = 0) -> Goodness:
        """Goodness-of-fit tests whose p-values allow for the estimated parameters."""
        self._independent_rows("gof")
        return goodness_of_fit(self._maximum, self._information, replicates, np.random.default_rng(seed))

    @quiet
    def sandwich(self, cluster: Any = None) -> Errors:
        """Standard errors that hold even if the model is wrong, or rows with the same `cluster` are dependent."""
        self._independent_rows("sandwich")
        return sandwich(self._maximum, self._information, self._clusters(cluster))

    @quiet
    def bootstrap(self, replicates: int = 999, cluster: Any = None, seed: Seed = 0) -> Errors:
        """Standard errors and percentile intervals from refitting to resampled rows, or whole clusters."""
        self._independent_rows("bootstrap")
        return bootstrap(self._maximum, replicates, self._clusters(cluster), np.random.default_rng(seed))

    def _independent_rows(self, verb: str) -> None:
        """Check that `verb` may treat the rows one by one."""
        self._maximum.likelihood.sample.require_rows()
        self._check_rows_unchanged()

    def _simulated(self, rows: Array, rng: np.random.Generator) -> Array:
        """A new response for some of the fitted rows, as the likelihood takes it."""
        truth = fitted.of_rows(self._afresh(self._rows, rng), rows)
        return np.asarray(truth._family.sample(rng, rows.shape, **truth._slots), float)

    def _clusters(self, cluster: Any) -> Array | None:
        if cluster is None:
            return None
        name, column = Table(self._data).read(cluster, "cluster")
        if len(column) != self._rows.n_given or column.ndim > 1:
            raise DataError(f"{name} must be one column of {self._rows.n_given:,} rows, like the data.")
        column = column if self._rows.positions is None else column[self._rows.positions]
        if (gaps := missing_rows(column)) is not None:
            raise DataError(f"{name} is missing in {self._rows.where(np.argmax(gaps))}.")
        labels = as_labels(column).seen()
        if len(labels.levels) < 2:
            raise DataError(f"{name} must have at least two clusters.")
        return labels.codes

    def _check_rows_unchanged(self, *, cheap_if_summarised: bool = False) -> None:
        """Large arrays are not copied, so make sure that they still give the fitted likelihood before using them."""
        maximum = self._maximum
        if self._kept is None:
            maximum.likelihood.sample.require_rows()
        is_summarised = maximum.stand_in is not None or maximum.best.face.sample.size < maximum.likelihood.sample.size
        if (
            not (maximum.likelihood.sample.is_held and self._rows.is_borrowed)
            or maximum.best.kind != "exact"
            or maximum.likelihood.has_effects
            or (cheap_if_summarised and is_summarised)
        ):
            return
        face = fitted.best_face(maximum)
        if face.predictors and (objective := maximum.best.objective) and maximum.best.climb:
            # On their natural scale, probabilities may have rounded to 0 or 1.
            total = objective.on(face).value(maximum.best.climb.theta)
        else:
            (total,) = face.sample.fold(
                lambda block: (block.total(face.terms(block, fitted.block_values(maximum, face, block))),),
                face.block_rows(1),
                threads=face.family.built_in,
            )
        if face.family.extra is None and not abs(total - self.loglik) <= 1e-9 * (abs(self.loglik) + self.n_obs):
            raise DataError(
                "The data have been changed in place since they were fitted. Fit them again, or fit a copy."
            )

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values that strict JSON can hold."""
        names = [
            "params",
            "stderr",
            "loglik",
            "loglik_kind",
            "loglik_se",
            "n_params",
            "n_obs",
            "n_dropped",
            "aic",
            "bic",
            "method",
            "status",
        ]
        values = {"model": repr(self.model)} | {name: getattr(self, name) for name in names}
        if labels := getattr(self._maximum.likelihood.family, "labels", None):
            values["categories"] = labels
        return dict(jsonable(values))

    @quiet
    def _report(self) -> Report:
        return self._saved_report or fit_report(self, self._maximum)

    def _document(self) -> dict[str, Any]:
        from yudo._storage.values import fields_of

        best, likelihood = self._maximum.best, self._maximum.likelihood
        report, model = self._report(), without_rows(self.model, likelihood.per_row)
        title = report.title.replace(self.model._text("{:g}".format), model._text("{:g}".format))
        # Errors that cost little, or that are known already, go with the fit.
        is_small = self._kept is not None and self.n_params <= _MOST_SAVED_ERRORS
        extras = {name: getattr(self, name) for name in _ERRORS if is_small or name in vars(self)}
        return super()._document() | {
            "model": model,
            "face": best.face,
            "estimates": best.estimates,
            "elbo": best.elbo,
            "report": fields_of(report) | {"title": title},
            "known": extras | ({} if likelihood.sample.has_columns else {"dist": self.dist}),
        }

    def _restore(self, document: dict[str, Any], code: Any) -> None:
        face, self.model, self._saved_report = document["face"], document["model"], Report(**document["report"])
        self._maximum = Maximum(
            face, Attempt(face, Ending.PEAK, self.loglik, document["estimates"], elbo=document["elbo"])
        )
        self.__dict__.update({name: value for name, value in document["known"].items() if name in (*_ERRORS, "dist")})

    def _observations(self) -> str:
        return observations(self._maximum)

    def __repr__(self) -> str:
        return f"<Fit of {self.model!r}: loglik {self.loglik:.6g}, {self.status}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))
