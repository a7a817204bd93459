"""The probability-flow likelihood: dw/dθ = F carries the data to the prior, and div F gives the Jacobian."""

import math
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp

from yudo._deep.process import HIGHEST, LOWEST, Continuous, cos_sin
from yudo._numerics.arrays import Numbers
from yudo._numerics.special import LOG_2PI


@eqx.filter_jit
def flow_log_density(network: Continuous, x: Numbers, probes: Numbers) -> Numbers:
    """For probes (row, probe, column) whose outer products sum to the identity, exactly or in expectation.

    Each row has its own steps, so that its score does not depend on its neighbours. It is NaN if the solver fails.
    """

    def slope(log_sigma: Any, state: Any, own: Numbers) -> Any:
        velocity, along = jax.linearize(lambda w: network.velocity(w[None], log_sigma[None])[0], state[0])
        cos, sin = cos_sin(log_sigma)
        return cos * sin * velocity, cos * sin * jnp.sum(jax.vmap(along)(own) * own)

    def solved(row: Numbers, own: Numbers) -> Numbers:
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(slope),
            diffrax.Tsit5(),
            *map(jnp.float32, (LOWEST, HIGHEST, 1.0)),
            (row * math.cos(math.atan(math.exp(LOWEST))), jnp.zeros((), row.dtype)),
            own,
            # A long first step could stride over every level at which anything happens.
            stepsize_controller=diffrax.PIDController(rtol=1e-4, atol=1e-4, dtmax=2.0),
            adjoint=diffrax.ForwardMode(),
            max_steps=1000,
            throw=False,
        )
        assert solution.ys is not None
        w, stretch = solution.ys[0][0], solution.ys[1][0]
        logs = stretch - (w @ w + len(w) * (LOG_2PI + math.log1p(math.exp(2 * LOWEST)))) / 2
        return jnp.where(solution.result == diffrax.RESULTS.successful, logs, jnp.nan)

    return jax.vmap(solved)(x, probes)
