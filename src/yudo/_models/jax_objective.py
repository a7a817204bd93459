"""The objective of a Custom model written in JAX: compiled once, with automatic derivatives, on JAX's device."""

import functools
from typing import Any

import numpy as np

from yudo._models.coordinates import Coordinates
from yudo._models.custom import CustomFamily
from yudo._models.likelihood import Likelihood
from yudo._models.objective import Objective
from yudo._numerics.arrays import Array, jax_namespace
from yudo._numerics.expansion import Expansion, impossible
from yudo._numerics.threads import spans

#: Rows per compiled call, which bounds the memory that second derivatives take.
_ROWS = 2**15


class JaxObjective(Objective):
    has_cheap_gradient = False

    def __init__(self, likelihood: Likelihood, coordinates: Coordinates, compiled: Any = None) -> None:
        super().__init__(likelihood, coordinates)
        self._compiled = compiled or self._compile()

    def on(self, likelihood: Likelihood) -> Objective:
        if not likelihood.sample.is_held:
            # Parts come in all lengths, and each length would be compiled afresh.
            return Objective(likelihood, self.coordinates)
        return JaxObjective(likelihood, self.coordinates, self._compiled)

    def _compile(self) -> Any:
        import jax

        family, coordinates = self.likelihood.family, self.coordinates
        assert isinstance(family, CustomFamily)

        def total(theta: Any, fixed: Any, y: Any, weights: Any, columns: Any, share: Any) -> Any:
            params = fixed | coordinates.values(theta, jax_namespace())
            logs = family.function(y, **params, **columns) @ weights
            return logs + share * family.whole(params) if family.whole_term else logs

        def with_gradient(theta: Any, *data: Any) -> Any:
            value, gradient = jax.value_and_grad(total)(theta, *data)
            return gradient, (value, gradient)

        return jax.jit(jax.jacfwd(with_gradient, has_aux=True))

    @functools.cached_property
    def _blocks(self) -> list[Any]:
        """Blocks of one length, since each new length would compile again. The padding weighs nothing."""
        import jax

        (whole,) = self.likelihood.sample.chunks
        if not self.likelihood.family.separable or len(whole) <= 3000:
            return [jax.device_put((whole.y, whole.frequencies, dict(whole.columns)))]
        blocks = []
        for span in spans(len(whole), _ROWS):
            block = whole[np.resize(np.arange(span.start, span.stop), _ROWS)]
            weights = np.where(np.arange(_ROWS) < span.stop - span.start, block.frequencies, 0.0)
            blocks.append(jax.device_put((block.y, weights, dict(block.columns))))
        return blocks

    def expand(self, theta: Array, near: Expansion | None = None, order: int = 2) -> Expansion:
        import jax

        with jax.enable_x64(True):
            share = 1 / len(self._blocks)
            parts = [self._compiled(theta, self.likelihood.fixed, *block, share) for block in self._blocks]
            hessian, (value, gradient) = jax.tree.map(lambda *items: sum(map(np.asarray, items)), *parts)
        if not (np.isfinite(value) and np.isfinite(hessian).all()):
            # A NaN in the derivatives alone, as from the unused side of a `where`, does not hinder differences.
            return super().expand(theta, near, order) if np.isfinite(value) else impossible(len(theta))
        return Expansion(float(value), gradient, -hessian)
