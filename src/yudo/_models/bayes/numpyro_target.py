"""The posterior density of a NumPyro model. The model is only ever traced."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from yudo._models.bayes.target import Target, cleaned
from yudo._numerics.arrays import Array, Params
from yudo._numerics.threads import spans

#: The most points in one compiled call, and the most terms of the density, which bounds its memory.
_MOST_POINTS, _MOST_TERMS = 64, 2**21
_COSTLY = 5e4


@dataclass(frozen=True)
class NumPyroModel:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def __repr__(self) -> str:
        return f"from_numpyro({getattr(self.function, '__name__', 'model')})"


def from_numpyro(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> NumPyroModel:
    """A NumPyro model and its arguments, for `posterior`. Its latent sites must be continuous. Needs the extra."""
    return NumPyroModel(model, args, kwargs)


class NumPyroTarget(Target):
    def __init__(self, model: NumPyroModel) -> None:
        import jax

        self._model, self._size, self.cost = model, 0, 0.0
        self.priors, self.arbitrary = {}, []
        #: The lengths of the axes of what is observed.
        self.lengths: set[int] = set()
        with jax.enable_x64(True):
            jax.eval_shape(lambda: self._log_joint(None))
        if not self._size:
            raise ValueError(f"{model!r} has no latent sites, so there is nothing to infer.")
        self.start = np.zeros(self._size)
        self._batch = min(_MOST_POINTS, 2 ** int(math.log2(1 + _MOST_TERMS / self.cost)))
        self._with_slopes = jax.jit(jax.vmap(jax.value_and_grad(self._log_joint, has_aux=True)))
        # Leaving out the gradient means compiling again, which only a costly model repays.
        self._plain: Callable[[Array], Any] = jax.jit(jax.vmap(self._log_joint))
        if self.cost < _COSTLY:
            self._plain = lambda points: self._with_slopes(points)[0]
        self._last: tuple[Array | None, Params] = (None, {})

    def _log_joint(self, point: Any) -> tuple[Any, Params]:
        """With no point, a trial run that counts the coordinates and reads off the priors."""
        import jax.numpy as jnp
        from numpyro import distributions, handlers

        total, used, values = jnp.zeros(()), 0, {}

        def place(site: dict[str, Any]) -> Any:
            nonlocal total, used
            if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
                raise ValueError(f"The plate {site['name']!r} is subsampled. Give the model all its rows.")
            if site["type"] != "sample" or site["is_observed"]:
                return None
            if site["fn"].support.is_discrete:
                raise ValueError(f"The latent site {site['name']!r} is discrete. Sum it out, as a mixture does.")
            link = distributions.biject_to(site["fn"].support)
            shape = link.inverse_shape(site["kwargs"].get("sample_shape", ()) + site["fn"].shape())
            size = math.prod(shape)
            free = jnp.zeros(shape) if point is None else point[used : used + size].reshape(shape)
            value = link(free)
            total, used = total + jnp.sum(link.log_abs_det_jacobian(free, value)), used + size
            return value

        traced = handlers.trace(handlers.substitute(self._model.function, substitute_fn=place))
        for name, site in traced.get_trace(*self._model.args, **self._model.kwargs).items():
            if site["type"] == "sample":
                logs = site["fn"].log_prob(site["value"])
                total += jnp.sum(logs if site["scale"] is None else site["scale"] * logs)
                self.cost += logs.size if point is None else 0
                self.lengths.update(jnp.shape(site["value"]) if site["is_observed"] else ())
            if site["type"] == "deterministic" or (site["type"] == "sample" and not site["is_observed"]):
                values[name] = jnp.asarray(site["value"], float)
            if point is None and site["type"] == "sample" and not site["is_observed"]:
                prior = site["fn"]
                while isinstance(prior, distributions.Independent | distributions.ExpandedDistribution):
                    prior = prior.base_dist
                self.priors[name] = type(prior).__name__
                if isinstance(prior, distributions.ImproperUniform | distributions.MaskedDistribution):
                    self.arbitrary.append(name)
        self._size, self._order = used, list(values)
        return total, values

    def _run(self, points: Array, function: Callable[[Array], Any]) -> Any:
        import jax

        count = -(-len(points) // self._batch) * self._batch
        padded = points if count == len(points) else np.resize(points, (count, self._size))
        with jax.enable_x64(True):
            parts = [function(padded[some]) for some in spans(len(padded), self._batch)]
        return jax.tree.map(lambda *items: np.concatenate(items)[: len(points)], *parts)

    def logs_and_slopes(self, points: Array) -> tuple[Array, Array]:
        def without_values(batch: Array) -> Any:
            (logs, _), slopes = self._with_slopes(batch)
            return logs, slopes

        return cleaned(*self._run(points, without_values))

    def unbiased_logs(self, points: Array, rng: np.random.Generator) -> Array:
        logs, values = self._run(points, self._plain)
        self._last = points, values
        return np.where(np.isfinite(logs), logs, -np.inf)

    def values(self, points: Array) -> Params:
        values = self._last[1] if points is self._last[0] else self._run(points, self._plain)[1]
        return {name: values[name] for name in self._order}

    def predictive(self, points: Array, rng: np.random.Generator) -> Params:
        """New values of the observed sites, one for each point."""
        import jax
        from numpyro import distributions, handlers

        def one(values: Params, key: Any) -> Params:
            given = handlers.substitute(self._model.function, {name: values[name] for name in self.priors})
            sites = handlers.trace(given).get_trace(*self._model.args, **self._model.kwargs)
            observed = {
                name: s
                for name, s in sites.items()
                if s.get("is_observed") and not isinstance(s["fn"], distributions.Unit)
            }
            draws = {}
            for own, (name, site) in zip(jax.random.split(key, len(observed)), observed.items(), strict=True):
                shape = jax.numpy.shape(site["value"])[: jax.numpy.ndim(site["value"]) - site["fn"].event_dim]
                draws[name] = site["fn"].expand(jax.numpy.broadcast_shapes(shape, site["fn"].batch_shape)).sample(own)
            return draws

        with jax.enable_x64(True):
            keys = jax.random.split(jax.random.key(int(rng.integers(2**31))), len(points))
            return {
                name: np.asarray(draws) for name, draws in jax.jit(jax.vmap(one))(self.values(points), keys).items()
            }
