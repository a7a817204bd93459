"""The contract that every family keeps, with fallbacks for all that follows from its density and tails."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import numpy as np

from yudo._families.support import REAL, Support
from yudo._numerics.arrays import NUMPY, Array, Namespace, Numbers, Params, patch
from yudo._numerics.links import IDENTITY, LOG, Link
from yudo._numerics.points import Points
from yudo._numerics.quadrature import first_true, first_whole, log_integral, probability_rule
from yudo._numerics.special import log1mexp


class Role(Enum):
    """How a parameter moves with the data, which tells a search its natural units and a regression its start."""

    SHAPE = auto()
    LOCATION = auto()
    #: The location of log y.
    LOG_LOCATION = auto()
    SCALE = auto()
    #: The reciprocal of a scale.
    RATE = auto()
    ANGLE = auto()


@dataclass(frozen=True)
class Param:
    name: str
    link: Link = IDENTITY
    role: Role = Role.SHAPE
    #: Values that the link only approaches, but at which the family's formulas still give a distribution.
    edges: tuple[float, ...] = ()
    #: −1 or +1 where the parameter is the lower or the upper end of the support.
    end: int = 0
    #: How many axes one value has.
    ndim: int = 0
    #: Given by the user and never estimated.
    known: bool = False
    whole: bool = False


LOC = Param("loc", role=Role.LOCATION)
SCALE = Param("scale", LOG, Role.SCALE)
SHAPE = Param("shape", LOG)
TRIALS = Param("n", LOG, edges=(0.0,), known=True, whole=True)


@dataclass(frozen=True)
class Limit:
    """A distribution that a family tends to at an edge of its parameters, where a supremum may lie."""

    #: Where the parameters go.
    at: Mapping[str, float]
    #: The family found there, if the original's formulas do not serve or a simpler one is quicker.
    family: "Family | None" = None
    #: The names that the other parameters have in that family.
    keeps: Mapping[str, str] = field(default_factory=dict)
    #: Those of the original parameters that are functions of the limit's.
    derived: Mapping[str, Callable[[Params], Numbers]] = field(default_factory=dict)
    #: Parameters that become the least (−1) or greatest (+1) value there, or that cease to matter (0).
    pins: Mapping[str, int] = field(default_factory=dict)
    boundary: bool = True


@dataclass(frozen=True)
class Uncertainty:
    """Exact errors of a closed-form fit, for a family whose many or kinked parameters defeat the general method."""

    stderr: Params
    covariance: Callable[[], Array]
    #: Profile intervals from the drop in log-likelihood that they allow.
    intervals: Callable[[float], dict[str, tuple[Numbers, Numbers]]] | None = None


def each(starts: Params) -> list[Params]:
    """Starts that were computed together, as arrays, one by one."""
    return [dict(zip(starts, values, strict=True)) for values in zip(*starts.values(), strict=True)]


class Family:
    """The mathematics of a distribution. Parameters arrive by name and broadcast against y.

    A family must give `params`, `support`, `logpdf`, `logcdf`, `logsf` and `starts`. Those may assume that y lies
    within `support`; the `log_` methods below lift that assumption for everyone else.
    """

    params: tuple[Param, ...]
    support: Support = REAL
    limits: tuple[Limit, ...] = ()
    #: The terms of the log density that hold no parameter and that `condense` does not preserve.
    carrier: Callable[[Array], Numbers] | None = None
    #: Given y and the estimated parameters on their link scales: each row's log density, gradient (k, n) and
    #: Hessian (k, k, n), exactly. Regression uses it in place of differences.
    linked_derivatives: Callable[..., tuple[Numbers, Numbers, Numbers]] | None = None
    #: For a smoothed kink, its width in units of the scale.
    smoothing = 0.0
    #: A term of the log-likelihood for the whole data set, from the parameters.
    extra: Callable[..., Numbers] | None = None
    #: False for users' code, which takes one set of parameters at a time, on one thread, in units unknown to us.
    built_in = True
    #: Whether a row's log density depends on that row alone, so that rows may be split, sampled and merged.
    separable = True
    #: The parameter, if any, in which the log density is quadratic, so that normal random effects integrate exactly.
    normal_mean: str | None = None
    #: Whether moving the data is the same as moving every parameter that is a location.
    translates = True
    #: False where `starts` only sets the units, and a search needs starts from elsewhere.
    has_own_starts = True
    #: Whether its values are labels, or codes for them, rather than amounts.
    is_nominal = False
    #: Whether its likelihood depends on the rows only through their absolute deviations from `loc`.
    sums_deviations = False

    @property
    def name(self) -> str:
        return type(self).__name__

    def logpdf(self, xp: Namespace, y: Numbers, /, *args: Any, **params: Any) -> Numbers:
        raise NotImplementedError

    def logcdf(self, y: Numbers, /, *args: Any, **params: Any) -> Numbers:
        raise TypeError(f"{self.name} has no distribution function.")

    def logsf(self, y: Numbers, /, *args: Any, **params: Any) -> Numbers:
        raise TypeError(f"{self.name} has no distribution function.")

    def starts(self, points: Points, known: Params) -> list[Params]:
        """Rough estimates, one near each peak that the likelihood may have. `known` holds the fixed parameters."""
        raise NotImplementedError

    def many_peaks(self, known: Params) -> bool:
        """Whether even a large sample calls for a climb from every start."""
        return False

    def bounds(self, /, *args: Any, **params: Any) -> tuple[Numbers, Numbers]:
        """The ends of the support at these parameters; NaN where one depends on a parameter given as NaN."""
        return self.support.low, self.support.high

    def quantile(self, q: Numbers, /, *args: Any, **params: Any) -> Numbers:
        def reached(y: Array) -> Numbers:
            # The slack keeps quantile(cdf(k)) at k, whichever way the cdf was rounded.
            slack = 1e-13 * self.support.discrete
            low = self.log_at_most(y, params) >= np.log(q) - slack if np.any(q <= 0.5) else False
            high = self.log_above(y, params) <= np.log(1 - q + slack / 200) + slack if np.any(q > 0.5) else False
            return np.where(q <= 0.5, low, high)

        shape = np.broadcast_shapes(np.shape(q), self.batch_shape(params))
        low, high = (np.broadcast_to(end, shape) for end in self.bounds(**params))
        q = np.where(is_top := q == 1, 0.5, q)
        return np.where(is_top, high, (first_whole if self.support.discrete else first_true)(reached, low, high))

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], /, *args: Any, **params: Any) -> Numbers:
        return self.quantile(rng.uniform(2.0**-60, 1, size), **params)

    def expectation(self, /, *args: Any, **params: Any) -> Numbers:
        y, weights = self.nodes(params)
        return np.sum(weights * y, axis=0)

    def variance(self, /, *args: Any, **params: Any) -> Numbers:
        y, weights = self.nodes(params)
        return np.sum(weights * (y - self.expectation(**params)) ** 2, axis=0)

    def to_scipy(self, stats: Any, /, *args: Any, **params: Any) -> Any:
        raise TypeError(f"SciPy has no {self.name} distribution.")

    def closed_form(self, points: Points, known: Params) -> Params | None:
        """The exact maximum, if there is a formula for it with these parameters known."""
        return None

    def condense(self, points: Points) -> Points | None:
        """A few points with the same sufficient statistics, and so the same likelihood up to `carrier`.

        Condensing the condensed points of several blocks merges them.
        """
        return None

    def uncertainty(self, total: float, estimates: Params, points: Points, known: Params) -> Uncertainty | None:
        return None

    def smoothed(self, width: float) -> "Family | None":
        """For a density with a kink, the same with the kink rounded over `width` scales."""
        return None

    def end_at(self, name: str, y: float, known: Params) -> float:
        """The value of an end parameter that puts the end of the support at y; NaN if `known` does not settle it."""
        return y

    def canonical(self, params: Params) -> Params:
        """The conventional one of several sets of parameters that give the same distribution."""
        return params

    def fault(self, params: Params) -> str | None:
        """What is wrong with parameters that are each in range but do not go together."""
        return None

    def batch_shape(self, params: Params) -> tuple[int, ...]:
        """The shape of the array of distributions that these parameters describe."""
        shapes = (np.shape(params[p.name])[: np.ndim(params[p.name]) - p.ndim] for p in self.params)
        return np.broadcast_shapes(*shapes)

    def nodes(self, params: Params) -> tuple[Array, Array]:
        """Values and weights, along a new first axis, whose weighted sums are expectations."""
        spread = (slice(None),) + (None,) * len(self.batch_shape(params))
        if not self.support.discrete:
            u, weights = probability_rule()
            return self.quantile(u[spread], **params), weights[spread]
        first, last = self.quantile(1e-15, **params), self.quantile(1 - 1e-15, **params)
        if (count := np.max(last - first) + 1) * np.size(first) > 1e8:
            raise ValueError(f"{self.name} is spread over too many values ({count:.3g}) to sum over them.")
        y = first + np.arange(count)[spread]
        return y, np.exp(self.log_density(y, params))

    def log_density(self, y: Numbers, params: Params, xp: Namespace = NUMPY) -> Numbers:
        """`logpdf` for any y."""
        possible = self.support.contains(y)
        if self.support.ndim:
            return xp.where(possible, self.logpdf(xp, y, **params), -math.inf)
        harmless = 0.0 if self.support.discrete else 0.5
        return xp.where(possible, self.logpdf(xp, xp.where(possible, y, harmless), **params), -math.inf)

    def log_at_most(self, y: Numbers, params: Params) -> Numbers:
        """log P(Y ≤ y) for any y."""
        return self._tail(self.logcdf, y, params, -math.inf, 0.0)

    def log_above(self, y: Numbers, params: Params) -> Numbers:
        """log P(Y > y) for any y."""
        return self._tail(self.logsf, y, params, 0.0, -math.inf)

    def log_at_least(self, y: Numbers, params: Params) -> Numbers:
        return self.log_above(self.support.before(y), params)

    def _tail(self, tail: Callable[..., Numbers], y: Numbers, params: Params, under: float, over: float) -> Numbers:
        low, high = self.bounds(**params)
        if self.support.discrete:
            y = np.floor(y)
        below, above = (y < low if self.support.discrete or self.support.zero_atom else y <= low), y >= high
        if not (np.any(below) or np.any(above)):
            return tail(y, **params)
        harmless = np.clip(0.0 if self.support.discrete else 0.5, low, high)
        inside = tail(np.where(below | above, harmless, y), **params)
        return np.where(below, under, np.where(above, over, inside))

    def log_between(self, lower: Numbers, upper: Numbers, params: Params) -> Numbers:
        """log P(lower ≤ Y ≤ upper), accurate far out in either tail and for the narrowest intervals."""
        if np.all(upper == math.inf):
            return self.log_at_least(lower, params) + np.zeros(np.shape(upper))
        if np.all(lower == -math.inf):
            return self.log_at_most(upper, params) + np.zeros(np.shape(lower))
        before = self.support.before(lower)
        under = self.log_at_most(before, params)
        in_upper_tail = under > -math.log(2)
        larger: Numbers = np.where(in_upper_tail, self.log_above(before, params), self.log_at_most(upper, params))
        smaller: Numbers = np.where(in_upper_tail, self.log_above(upper, params), under)
        ratio = smaller - larger
        logs = np.where(
            (larger > -math.inf) & (upper > before), larger + log1mexp(NUMPY, np.minimum(ratio, 0)), -np.inf
        )
        narrow = (ratio > -0.01) & (upper > before)
        if any(param.ndim for param in self.params):
            return logs

        def directly(logs: Array, lower: Array, upper: Array, *values: Array) -> Numbers:
            return self._log_narrow(logs, lower, upper, dict(zip(params, values, strict=True)))

        return patch(logs, narrow, directly, logs, lower, upper, *params.values())

    def _log_narrow(self, logs: Array, lower: Array, upper: Array, params: Params) -> Numbers:
        """Where the tails nearly cancel, sum the masses or integrate the density instead."""
        if self.support.discrete:
            y = np.ceil(lower) + np.arange(8)[:, None]
            masses = np.logaddexp.reduce(np.where(y <= upper, self.log_density(y, params), -np.inf), axis=0)
            return np.where(upper < y[-1] + 1, masses, logs)
        low, high = self.bounds(**params)
        lower, upper = np.maximum(lower, low), np.minimum(upper, high)
        integral = log_integral(lambda y: self.log_density(y, params), lower, upper - lower, 4)
        nearly_flat = np.abs(self.log_density(lower, params) - self.log_density(upper, params)) < 0.1
        return np.where(nearly_flat, integral, logs)
