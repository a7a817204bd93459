"""A model is a family with something in each parameter's slot. With every slot fixed, it is a distribution."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from yudo._data.censored import Censored
from yudo._data.columns import as_numbers
from yudo._data.rows import read_rows
from yudo._errors import DataError
from yudo._families.family import Family, Param
from yudo._models.labels import decode, encode, label_options
from yudo._numerics.arrays import NUMPY, Numbers, Params, namespace_of, plain, quiet

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

#: None to estimate, a number to fix, a column's name, or a formula that starts with "~".
Slot: TypeAlias = "ArrayLike | str | Model | None"
Seed: TypeAlias = "int | np.random.Generator | None"


def is_formula(slot: object) -> bool:
    return isinstance(slot, str) and slot.lstrip().startswith("~")


def public_name(name: str) -> str:
    """A parameter's name as users write it, without the mark that keeps it apart from its namesakes."""
    return name.partition("#")[0]


class Model:
    """What every model can do. Slots are read back as attributes, as in `Weibull(shape=2).shape`."""

    _family: Family
    _slots: dict[str, Any]
    _family_type: ClassVar[type[Family]]
    _classes: ClassVar[dict[type[Family], type["Model"]]] = {}

    def __init_subclass__(cls, families: tuple[type[Family], ...] = ()) -> None:
        Model._classes.update(dict.fromkeys(families, cls))
        if families:
            cls._family_type = families[0]
            cls.__doc__ = cls.__doc__ or inspect.getdoc(families[0])

    def _fill(self, family: Family | None = None, /, **slots: Any) -> None:
        self._family = family = family or self._family_type()
        self._slots = {param.name: _checked(family, param, slots[param.name]) for param in family.params}
        values = {name: slot for name, slot in self._slots.items() if isinstance(slot, float | np.ndarray)}
        if fault := family.fault(values):
            raise ValueError(f"{family.name}: {fault}.")

    @staticmethod
    def _of(family: Family, slots: dict[str, Any]) -> "Model":
        """The model of a family whose slots need no checking."""
        model = object.__new__(Model._classes.get(type(family), Model))
        # NumPy's numbers, unlike Python's, divide by zero and overflow without raising.
        model._slots = {name: np.float64(slot) if type(slot) is float else slot for name, slot in slots.items()}
        model._family = family
        return model

    def __getattr__(self, name: str) -> Any:
        # A wrapper's own limits come last, and hide any namesakes in its base.
        slots = {public_name(key): slot for key, slot in self.__dict__.get("_slots", {}).items()}
        if name in slots:
            return slots[name].item() if isinstance(slots[name], np.generic) else slots[name]
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")

    def __repr__(self) -> str:
        return self._text(repr)

    def _text(self, number: Callable[[float], str]) -> str:
        def written(slot: Any) -> str:
            if isinstance(slot, float):
                return number(float(slot)).removesuffix(".0")
            if isinstance(slot, np.ndarray | tuple | list):
                return f"[{', '.join(map(written, slot))}]" if np.size(slot) <= 36 else f"<{len(slot):,} values>"
            return slot._text(number) if isinstance(slot, Model) else repr(slot)

        first, named = self._arguments()
        parts = [*map(written, first), *(f"{key}={written(v)}" for key, v in named.items() if v is not None)]
        return f"{self._family.name.partition('(')[0]}({', '.join(parts)})"

    def _arguments(self) -> tuple[list[Any], dict[str, Any]]:
        return [], self._slots | label_options(self._family)

    def _values(self) -> Params:
        if unset := [public_name(k) for k, v in self._slots.items() if v is None or isinstance(v, str | Model)]:
            raise ValueError(
                f"{self!r} is not a distribution yet: it needs a number for {', '.join(unset)}. "
                "Give the numbers, or fit the model and use the result's .dist or .predict(data)."
            )
        return self._slots

    def _at(self, formula: Callable[[Numbers, Params], Numbers], y: Any) -> Numbers:
        values = self._values()
        y = encode(self._family, y)
        if self._family.support.ndim and (width := _width(self._family, values)) and y.shape[-1:] != (width,):
            raise DataError(f"{self._family.name} here takes rows of {width} numbers, but y has shape {y.shape}.")
        logs = formula(y, values)
        unknown = np.isnan(y) if np.ndim(y) <= np.ndim(logs) else np.isnan(y).any(axis=-1)
        return plain(np.where(unknown, np.nan, logs))

    @quiet
    def logpdf(self, y: Any) -> Numbers:
        """The log density or log mass of each value; for `Censored` rows, the log probability of each interval."""
        family, values = self._family, self._values()
        if (xp := namespace_of(y, *values.values())) is not NUMPY:
            return family.log_density(y, values, xp)
        if not isinstance(y, Censored):
            return self._at(family.log_density, y)
        rows = read_rows(y, None, None)
        lower = as_numbers(rows.y, rows.name)
        return self._log_between(lower, lower if rows.upper is None else rows.upper)

    def _log_between(self, lower: Numbers, upper: Numbers) -> Numbers:
        family, values = self._family, self._values()
        return np.where(lower == upper, family.log_density(lower, values), family.log_between(lower, upper, values))

    def pdf(self, y: Any) -> Numbers:
        return _exp(self.logpdf(y))

    def loglik(self, y: Any) -> float:
        """The total of `logpdf` over the rows."""
        return float(np.sum(self.logpdf(y)))

    @quiet
    def logcdf(self, y: Any) -> Numbers:
        return self._at(self._univariate("distribution function").log_at_most, y)

    @quiet
    def logsf(self, y: Any) -> Numbers:
        return self._at(self._univariate("survival function").log_above, y)

    def cdf(self, y: Any) -> Numbers:
        """P(Y ≤ y)."""
        return _exp(self.logcdf(y))

    def sf(self, y: Any) -> Numbers:
        """P(Y > y)."""
        return _exp(self.logsf(y))

    @quiet
    def hazard(self, y: Any) -> Numbers:
        """The density or mass at y over P(Y ≥ y); 0 where y cannot occur."""
        logs = self.logpdf(y)
        at_risk = self._at(self._univariate("hazard").log_at_least, y)
        return _exp(np.where(logs == -np.inf, logs, np.subtract(logs, at_risk)))

    @quiet
    def quantile(self, q: Any) -> Numbers:
        """The least y with P(Y ≤ y) ≥ q."""
        family, values = self._univariate("quantiles"), self._values()
        q = np.asarray(q, float)
        if not np.all((q >= 0) & (q <= 1)):
            raise ValueError("quantile takes probabilities from 0 to 1; the 99th percentile is quantile(0.99).")
        return plain(decode(family, family.quantile(q, **values) + 0.0))

    @quiet
    def sample(self, n: int, seed: Seed = None) -> Numbers:
        """n draws, along the first axis."""
        family, values = self._family, self._values()
        draws = family.sample(np.random.default_rng(seed), (n, *family.batch_shape(values)), **values)
        return decode(family, draws.astype(np.int64) if family.support.discrete else draws)

    @quiet
    def expectation(self) -> Numbers:
        """The mean: infinite where a tail is too heavy, and NaN where both are."""
        return self._moment(self._family.expectation)

    @quiet
    def variance(self) -> Numbers:
        """The variance; for a distribution of vectors, the covariance matrix."""
        return self._moment(self._family.variance)

    def _moment(self, formula: Callable[..., Numbers]) -> Numbers:
        values = self._values()
        spread = 0.0 if self._family.support.ndim else np.zeros(self._family.batch_shape(values))
        return plain(formula(**values) + spread)

    @quiet
    def to_scipy(self) -> Any:
        """The same distribution from `scipy.stats`, frozen."""
        from scipy import stats

        return self._family.to_scipy(stats, **self._values())

    def _univariate(self, wanted: str) -> Family:
        if self._family.support.ndim:
            raise TypeError(f"{self._family.name} is a distribution of vectors, and has no {wanted}.")
        return self._family


@quiet
def _exp(logs: Numbers) -> Numbers:
    xp = namespace_of(logs)
    return plain(np.exp(logs)) if xp is NUMPY else xp.exp(logs)


def _width(family: Family, values: Params) -> int | None:
    return next(
        (
            values[param.name].shape[-1]
            for param in family.params
            if param.ndim and param.name != "weights" and "p_" not in param.name
        ),
        None,
    )


@quiet
def _checked(family: Family, param: Param, slot: Any) -> Any:
    name = f"{public_name(param.name)} of {family.name}"
    if slot is None and param.known:
        raise ValueError(f"{name} is never estimated: give it a number or the name of a column.")
    if isinstance(slot, str) and "~" in slot:
        if not is_formula(slot):
            raise ValueError(f"The formula for {name} must start with '~': the response goes to fit, as y.")
        if param.known or param.ndim > 1:
            raise ValueError(f"{name} cannot take a formula.")
    if slot is None or isinstance(slot, str | Model) or namespace_of(slot) is not NUMPY:
        return slot
    try:
        value = np.array(slot, float)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a number, a column name or a formula, not {slot!r}.") from None
    if value.ndim < param.ndim or not np.all(in_range(param, value)):
        raise ValueError(f"{name} must be {requirement(param)}, not {slot!r}.")
    value.flags.writeable = False
    return value[()]


def in_range(param: Param, value: Numbers) -> Numbers:
    fine = param.link.holds(value)
    for edge in param.edges:
        fine = fine | (value == edge)
    return fine & (value % 1 == 0) if param.whole else fine


def requirement(param: Param) -> str:
    if param.whole:
        return "a whole number" + " from 0 up" * (param.link.low == 0)
    return "a vector of numbers that are " * (param.ndim > param.link.ndim) + param.link.requirement
