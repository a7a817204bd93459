"""Array types, and the namespace that lets one formula run on NumPy or JAX."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np
import scipy.special

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
#: A number, or an array of either library, that broadcasts with its neighbours.
Numbers: TypeAlias = Any
Namespace: TypeAlias = Any
Params: TypeAlias = dict[str, Numbers]

EPSILON = float(np.finfo(float).eps)

_ARRAY_NAMES = (
    "abs broadcast_to concatenate diagonal exp expm1 log log1p maximum minimum sin sqrt sum take take_along_axis tanh "
    "where zeros_like linalg"
)
_SPECIAL_NAMES = "expit gammaln i0e log_ndtr ndtr softmax"

P = ParamSpec("P")
T = TypeVar("T")


def quiet(function: Callable[P, T]) -> Callable[P, T]:
    """Let infinities flow through `function` as IEEE defines them; its callers check the results instead."""

    @functools.wraps(function)
    def silenced(*args: P.args, **kwargs: P.kwargs) -> T:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return silenced


def plain(value: Numbers) -> Numbers:
    """A Python number where `value` holds a single one, else an array."""
    array = np.asarray(value)
    return array.item() if array.ndim == 0 else array


def patch(values: Numbers, mask: Numbers, formula: Callable[..., Numbers], *args: Numbers) -> Numbers:
    """`values`, with `formula(*args)` computed for the masked entries alone and put in their place."""
    if not np.any(mask):
        return values
    values, mask, *spread = np.broadcast_arrays(values, mask, *args)
    patched = values.astype(float)
    patched[mask] = formula(*(arg[mask] for arg in spread))
    return patched


def _numpy_branch(
    condition: Numbers, if_true: Callable[..., Numbers], if_false: Callable[..., Numbers], *args: Numbers
) -> Numbers:
    hits = np.count_nonzero(condition)
    if hits == 0:
        return if_false(*args)
    if hits == np.size(condition):
        return if_true(*args)
    return np.where(condition, if_true(*args), if_false(*args))


def _numpy_by_count(function: Callable[..., Numbers], counts: Numbers, *params: Numbers) -> Numbers:
    if np.ndim(counts) != 1 or len(counts) < 500 or any(np.shape(param)[-1:] not in ((), (1,)) for param in params):
        return function(counts, *params)
    if not (top := counts.max()) < len(counts) / 2:
        return function(counts, *params)
    return function(np.arange(top + 1), *params).take(counts.astype(np.intp), axis=-1)


def _namespace(arrays: Any, special: Any, **extras: Callable[..., Numbers]) -> Namespace:
    return SimpleNamespace(
        **{name: getattr(arrays, name) for name in _ARRAY_NAMES.split()},
        **{name: getattr(special, name) for name in _SPECIAL_NAMES.split()},
        **extras,
    )


#: Besides the listed functions, `branch(condition, f, g, *args)` is `where(condition, f(*args), g(*args))`, except
#: that NumPy skips a side that nothing selects and JAX takes no NaN from one into its derivatives.
#: `by_count(f, counts, *params)` is `f(counts, *params)`, which NumPy looks up in a table where counts repeat.
NUMPY = _namespace(np, scipy.special, branch=_numpy_branch, by_count=_numpy_by_count)


@functools.cache
def jax_namespace() -> Namespace:
    import jax
    import jax.numpy as jnp

    def branch(
        condition: Numbers, if_true: Callable[..., Numbers], if_false: Callable[..., Numbers], *args: Numbers
    ) -> Numbers:
        def live(where: Numbers) -> list[Numbers]:
            return [jnp.where(where, arg, jax.lax.stop_gradient(arg)) for arg in args]

        return jnp.where(condition, if_true(*live(condition)), if_false(*live(jnp.logical_not(condition))))

    return _namespace(jnp, jax.scipy.special, branch=branch, by_count=lambda function, *args: function(*args))


def namespace_of(*values: Numbers) -> Namespace:
    """JAX's namespace if any value is a JAX array or tracer, without importing JAX to find out."""
    if any(type(value).__module__.startswith("jax") for value in values):
        return jax_namespace()
    return NUMPY
