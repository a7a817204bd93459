"""The user's own log-likelihood, dressed as a family so that it takes the same path as the built-in ones."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from yudo._data.chunks import Chunk
from yudo._data.rows import Rows
from yudo._errors import NEEDS_MEMORY, DataError
from yudo._families.family import Family, Param
from yudo._families.support import Support
from yudo._models.likelihood import Likelihood
from yudo._models.model import Model, is_formula
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params, quiet
from yudo._numerics.links import IDENTITY, LOG, SOFTMAX, Link, Log, Logit
from yudo._numerics.points import Points


class Parameter:
    """A parameter of a `Custom` model: its starting value, a number or an array, and what values it may take."""

    @quiet
    def __init__(self, link: Link, start: Any, formula: str | None, edges: tuple[float, ...] = ()) -> None:
        self.link, self.start, self.formula, self.edges = link, np.array(start, float)[()], formula, edges
        if np.ndim(self.start) < link.ndim or not np.all(
            link.holds(self.start) & np.isfinite(link.inverse(self.start)).all()
        ):
            raise ValueError(f"The start of {type(self).__name__} must be {link.requirement}, not {start!r}.")
        if formula is not None and not is_formula(formula):
            raise ValueError(f"formula= must start with '~', unlike {formula!r}.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({np.asarray(self.start).tolist()})"


class Real(Parameter):
    """Any real number. With `formula=`, a regression on the identity link."""

    def __init__(self, start: Any = 0.0, *, formula: str | None = None) -> None:
        super().__init__(IDENTITY, start, formula)


class Positive(Parameter):
    """A number above zero. With `formula=`, a regression on the log link."""

    def __init__(self, start: Any = 1.0, *, formula: str | None = None) -> None:
        super().__init__(LOG, start, formula, (0.0,))


class Interval(Parameter):
    """A number between `low` and `high`, starting by default in the middle. With `formula=`, the logit link."""

    def __init__(self, low: float, high: float, start: Any = None, *, formula: str | None = None) -> None:
        if not low < high or math.isinf(low) == math.isinf(high) is True:
            raise ValueError(f"Interval(low, high, start) needs low < high and a finite end, not ({low}, {high}).")
        link = Log(low) if math.isinf(high) else Log(high, -1.0) if math.isinf(low) else Logit(low, high)
        edges = tuple(float(end) for end in (low, high) if math.isfinite(end))
        super().__init__(link, link.forward(np, 0.0) if start is None else start, formula, edges)


class Simplex(Parameter):
    """Positive numbers that sum to one: give the starting values, or how many there are."""

    def __init__(self, start: Any, *, formula: str | None = None) -> None:
        start = np.full(start, 1 / start) if isinstance(start, int) and start > 1 else start
        if np.ndim(start) != 1:
            raise ValueError(f"Simplex takes a count of two or more, or a vector of starting values, not {start!r}.")
        super().__init__(SOFTMAX, start, formula)


@dataclass(frozen=True, eq=False)
class CustomFamily(Family):
    function: Callable[..., Any]
    params: tuple[Param, ...] = field()
    initial: Params
    whole_term: Callable[..., Any] | None
    backend: str
    separable: bool = True
    built_in = False
    support = Support("numbers")

    @property
    def name(self) -> str:
        return "Custom"

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [dict(self.initial)]

    def logpdf(self, xp: Namespace, y: Numbers, /, **params: Numbers) -> Numbers:
        def each_row(**values: Numbers) -> Numbers:
            logs = np.asarray(self.function(y, **values), float)
            if logs.shape != y.shape[:1]:
                raise ValueError(
                    f"Custom's function must give one log-likelihood for each of the {len(y):,} rows, "
                    f"but its result has shape {logs.shape}. Leave out any sum over the rows."
                )
            return logs

        return self._one_at_a_time(each_row, params)

    def log_density(self, y: Numbers, params: Params, xp: Namespace = None) -> Numbers:
        return self.logpdf(xp, np.atleast_1d(y), **params).reshape(y.shape[:1])

    @property
    def extra(self) -> Callable[..., Numbers] | None:  # type: ignore[override]
        if self.whole_term is None:
            return None
        return lambda **params: self._one_at_a_time(lambda **values: float(self.whole(values)), params)

    def whole(self, params: Params) -> Numbers:
        """The term for the whole data set, which gets only the parameters that it names."""
        assert self.whole_term is not None
        named = inspect.signature(self.whole_term).parameters
        takes_all = any(argument.kind is argument.VAR_KEYWORD for argument in named.values())
        return self.whole_term(**{name: value for name, value in params.items() if takes_all or name in named})

    def _one_at_a_time(self, function: Callable[..., Numbers], params: Params) -> Numbers:
        """Call `function` for each set in a batch. Ahead of a value's own axes come the batch's and the rows'."""
        if self.backend == "jax":
            import jax

            function = jax.enable_x64(True)(function)
        batches = {
            p.name: np.shape(params[p.name])[: max(np.ndim(params[p.name]) - p.ndim - 1, 0)]
            for p in self.params
            if p.name in self.initial
        }
        if not (batch := np.broadcast_shapes(*batches.values())):
            return function(**params)
        spread = {
            name: np.broadcast_to(params[name], batch + params[name].shape[len(own) :])
            for name, own in batches.items()
            if own
        }

        def one_set(place: tuple[int, ...]) -> Params:
            return {name: value[0] if len(value := values[place]) == 1 else value for name, values in spread.items()}

        results = np.array([function(**params | one_set(place)) for place in np.ndindex(batch)])
        return results.reshape(batch + results.shape[1:])

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], /, **params: Numbers) -> Numbers:
        raise TypeError("A Custom model gives only its log-likelihood, so it cannot be sampled.")


class Custom(Model, families=(CustomFamily,)):
    """Your own log-likelihood: `loglik(y, **params)` gives one value for each row.

    Each keyword is a parameter to estimate (`Real`, `Positive`, `Interval`, `Simplex`), a number to hold fixed, a
    column's name, or an array with a value for each row. Any other argument of `loglik` that has no default is read
    from the column of that name. `extra(**params)` adds one term for the whole data set. With `backend="jax"`, write
    both in `jax.numpy` to get exact derivatives.

    >>> model = Custom(lambda y, rate: np.log(rate) - rate * y, rate=Positive(1.0))
    """

    _family: CustomFamily

    def __init__(
        self,
        loglik: Callable[..., Any],
        /,
        *,
        extra: Callable[..., Any] | None = None,
        backend: str = "numpy",
        **params: Any,
    ) -> None:
        if backend not in ("numpy", "jax"):
            raise ValueError(f"backend must be 'numpy' or 'jax', not {backend!r}.")
        declared, initial, slots = self._declared(loglik, 1, params)
        if extra and any(slots[name] for name in initial):
            raise ValueError("Custom cannot have both extra= and a formula. Read the covariates in loglik instead.")
        self._fill(CustomFamily(loglik, declared, initial, extra, backend), **slots)

    @staticmethod
    def _declared(
        function: Callable[..., Any], positional: int, given: dict[str, Any]
    ) -> tuple[tuple[Param, ...], Params, dict[str, Any]]:
        """The parameters of a function that first takes some `positional` arguments, their starts, and their slots."""
        for argument in list(inspect.signature(function).parameters.values())[positional:]:
            is_collector = argument.kind in (argument.VAR_KEYWORD, argument.VAR_POSITIONAL)
            if argument.default is argument.empty and not is_collector:
                given.setdefault(argument.name, argument.name)
        given = {name: Real(formula=slot) if is_formula(slot) else slot for name, slot in given.items()}
        free = {name: slot for name, slot in given.items() if isinstance(slot, Parameter)}
        declared = tuple(
            Param(name, free[name].link, edges=free[name].edges, ndim=np.ndim(free[name].start))
            if name in free
            else Param(name, edges=(-math.inf, math.inf), known=True)
            for name in given
        )
        formulas = {name: parameter.formula for name, parameter in free.items()}
        return declared, {name: parameter.start for name, parameter in free.items()}, given | formulas

    def _arguments(self) -> tuple[list[Any], dict[str, Any]]:
        return [_Named(getattr(self._family.function, "__name__", "loglik"))], self._slots


class _Named(str):
    def __repr__(self) -> str:
        return str(self)


def examined(likelihood: Likelihood, rows: Rows) -> Likelihood:
    """Check a Custom likelihood's rows, and find out whether its rows may be taken in parts.

    A function that looks at its neighbours (a time series) or at outside arrays must always get all the rows at once.
    """
    family = likelihood.family
    assert isinstance(family, CustomFamily)
    if likelihood.sample.is_censored:
        raise DataError(
            f"A {family.name} model has no tails to censor. Pass the event column to your function as a covariate."
        )
    whole = likelihood.sample.first
    if not np.isfinite(whole.y).all():
        raise DataError(
            f"{rows.where(np.argwhere(~np.isfinite(whole.y))[0, 0]).capitalize()} of {rows.name} is infinite."
        )

    if not family.has_own_starts:
        # A Latent model's function sees one row at a time.
        return likelihood
    rng = np.random.default_rng(0)
    some = whole[:4096]
    picked = rng.choice(len(some), len(some) // 2 + 1, replace=False)

    def agree(nudge: float) -> bool:
        values = {}
        for param in likelihood.free:
            linked = param.link.inverse(family.initial[param.name])
            values[param.name] = param.link.forward(NUMPY, linked + nudge * rng.uniform(0.5, 1, np.shape(linked)))

        def logs(block: Chunk) -> Numbers:
            spread = {name: np.add.outer(np.zeros(len(block)), values[name]) for name in likelihood.predictors}
            return likelihood.terms(block, values | spread)

        return bool(np.allclose(logs(some[picked]), logs(some)[picked], rtol=1e-12, atol=1e-13, equal_nan=True))

    try:
        # A start of zero can switch the dependence off, so the test is made beside the start too.
        separable = all(map(agree, (0.0, 1e-3, 0.3)))
    except Exception:
        separable = False
    if not (separable or likelihood.sample.is_held):
        raise ValueError(f"A function that looks at other rows, or at outside arrays, {NEEDS_MEMORY}")
    return replace(likelihood, family=replace(family, separable=separable))
