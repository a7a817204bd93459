"""The posterior density of a NumPyro model. The model is only ever traced, and compiled once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from yudo._models.bayes.target import Target, cleaned
from yudo._numerics.arrays import Array, Params
from yudo._numerics.threads import spans

#: Points in each compiled call.
_BATCH = 64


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
        with jax.enable_x64(True):
            jax.eval_shape(lambda: self._log_joint(None))
        if not self._size:
            raise ValueError(f"{model!r} has no latent sites, so there is nothing to infer.")
        self.start = np.zeros(self._size)
        self._compiled = jax.jit(jax.vmap(jax.value_and_grad(self._log_joint, has_aux=True)))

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

    def _run(self, points: Array, pick: Callable[[Any], Any]) -> Any:
        import jax

        padded = np.resize(points, (-(-len(points) // _BATCH) * _BATCH, self._size))
        with jax.enable_x64(True):
            parts = [pick(self._compiled(padded[some])) for some in spans(len(padded), _BATCH)]
        return jax.tree.map(lambda *items: np.concatenate(items)[: len(points)], *parts)

    def logs_and_slopes(self, points: Array) -> tuple[Array, Array]:
        return cleaned(*self._run(points, lambda found: (found[0][0], found[1])))

    def values(self, points: Array) -> Params:
        values = self._run(points, lambda found: found[0][1])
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
