"""The diffusion process, and the three terms of its bound (Kingma et al., 2021).

At noise level σ = tan θ a row is w = x cos θ + ε sin θ, and moves at the velocity v = ε cos θ − x sin θ. The network
gives F ≈ E[v | w]. F = 0 is exact for standard normal data, so a network learns only how the data differ from that.
"""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from yudo._deep.learner import Network
from yudo._numerics.arrays import Array, Numbers
from yudo._numerics.special import LOG_2PI

#: log σ at the ends of the process, for data of sd 1.
LOWEST, HIGHEST = math.log(1e-3), math.log(1e3)
#: Noise levels are drawn evenly in log σ below this, and ever more rarely above it, where little is left to learn.
_SHOULDER = -0.5


def cos_sin(log_sigma: Numbers, xp: Any = jnp) -> tuple[Numbers, Numbers]:
    sigma = xp.exp(log_sigma)
    return 1 / xp.sqrt(1 + sigma**2), sigma / xp.sqrt(1 + sigma**2)


def noise_levels(shares: Array, lowest: float) -> tuple[Array, Array]:
    """log σ at these quantiles of a density ∝ 1 / (1 + exp(log σ − shoulder)), and one over that density."""
    first, last = (math.log1p(math.exp(_SHOULDER - end)) for end in (lowest, HIGHEST))
    log_sigma = _SHOULDER - np.log(np.expm1(first + shares * (last - first)))
    return log_sigma, (first - last) * (1 + np.exp(log_sigma - _SHOULDER))


def normal_terms(x: Array, lowest: float) -> Array:
    """Each row's prior, diffusion and reconstruction terms if F were 0. They sum to its standard normal log density."""
    (cos0, sin0), (cos1, sin1) = cos_sin(lowest, np), cos_sin(HIGHEST, np)
    squares, size, between = np.sum(x * x, axis=1), x.shape[1], (sin1**2 - sin0**2) / 2
    prior = cos1**2 * (squares - size) / 2 - size * math.log(sin1)
    diffusion = size * (math.log(sin1 / sin0) - between) + squares * between
    reconstruction = (size * cos0**2 + squares * sin0**2) / 2 + size * (math.log(sin0) + LOG_2PI / 2)
    return -np.column_stack([prior, diffusion, reconstruction])


class Continuous(Network):
    """For real numbers. The decoder is N(w cos θ, sin² θ), whose term `normal_terms` has in full."""

    body: Any

    @property
    def lowest(self) -> float:
        return LOWEST

    def velocity(self, w: Numbers, log_sigma: Numbers) -> Numbers:
        # The true F vanishes with the noise, and any error in it there costs as much as anywhere.
        return self.body([w], log_sigma)[:, 0] * cos_sin(log_sigma[:, None])[1] ** 0.5

    def _judged(self, x: Numbers, w: Numbers, log_sigma: Numbers) -> tuple[Numbers, Numbers]:
        return self.velocity(w, log_sigma), jnp.zeros(len(x))

    def terms(self, x: Numbers, noise: Numbers, log_sigma: Numbers) -> tuple[Numbers, Numbers]:
        """What F gains over F = 0 in the diffusion term's integrand, and at the lowest level the decoder's term."""
        cos, sin = cos_sin(log_sigma[:, None])
        guess, reconstruction = self._judged(x, cos * x + sin * noise, log_sigma)
        return jnp.sum(cos**2 * guess * (2 * (cos * noise - sin * x) - guess), axis=1), reconstruction

    def bound(self, batch: Any) -> tuple[Numbers, Numbers]:
        *noisy, weights = batch
        gain, reconstruction = self.terms(*noisy)
        return (value := weights[0] * gain + weights[1] * reconstruction), value


class Pixels(Continuous):
    """For pixels that take whole values from 0 to `top`, which after scaling are `floor` + `step` × value.

    Given its neighbours, a pixel is black, white, or near some value. The network gives those odds and that value,
    which serve as both denoiser and decoder. So the process can stop at a noise of half a step.
    """

    floor: float = eqx.field(static=True)
    step: float = eqx.field(static=True)
    top: int = eqx.field(static=True)

    @property
    def lowest(self) -> float:
        return math.log(self.step / 2)

    def _beliefs(self, w: Numbers, log_sigma: Numbers) -> tuple[Numbers, Numbers]:
        """Each pixel's log chances of being black, white or neither, and the velocity in each case."""
        cos, sin = cos_sin(log_sigma[:, None])
        to_black, to_white = ((w - cos * end) / sin for end in (self.floor, self.floor + self.step * self.top))
        seen = [w, jnp.arcsinh(to_black) / 2, jnp.exp(-(to_black**2) / 4), jnp.exp(-(to_white**2) / 4)]
        black, white, free = jnp.moveaxis(self.body(seen, log_sigma), 1, 0)
        odds = [2 * black - to_black**2 / 2, 2 * white - to_white**2 / 2 - 2, jnp.zeros_like(w)]
        ends = [(cos * w - end) / sin for end in (self.floor, self.floor + self.step * self.top)]
        return jax.nn.log_softmax(jnp.stack(odds), axis=0), jnp.stack([*ends, free])

    def velocity(self, w: Numbers, log_sigma: Numbers) -> Numbers:
        logs, velocities = self._beliefs(w, log_sigma)
        return jnp.sum(jnp.exp(logs) * velocities, axis=0)

    def decoder(self, w: Numbers, log_sigma: Numbers) -> tuple[Numbers, Numbers]:
        return self._decoder(w, log_sigma, *self._beliefs(w, log_sigma))

    def _decoder(self, w: Numbers, log_sigma: Numbers, logs: Numbers, velocities: Numbers) -> tuple[Numbers, Numbers]:
        """The three log chances, and the centre m of the third case, where a value k has weight exp(−2 (k − m)²)."""
        cos, sin = cos_sin(log_sigma[:, None])
        return logs, jnp.clip((cos * w - sin * velocities[2] - self.floor) / self.step, 0, self.top)

    def near(self, centre: Numbers) -> tuple[Numbers, Numbers]:
        """The seven values nearest each centre, and their log weights. All others together weigh under 10⁻¹⁰."""
        values = jnp.round(centre) + np.arange(-3, 4, dtype=np.float32).reshape(-1, 1, 1)
        return values, jnp.where((values < 0) | (values > self.top), -1e4, -2 * (values - centre) ** 2)

    def log_prob(self, values: Numbers, logs: Numbers, centre: Numbers) -> Numbers:
        free = logs[2] - 2 * (values - centre) ** 2 - jnp.log(jnp.exp(self.near(centre)[1]).sum(axis=0))
        return jnp.logaddexp(free, jnp.where(values == 0, logs[0], jnp.where(values == self.top, logs[1], -1e30)))

    def _judged(self, x: Numbers, w: Numbers, log_sigma: Numbers) -> tuple[Numbers, Numbers]:
        logs, velocities = self._beliefs(w, log_sigma)
        decoded = self.log_prob(jnp.round((x - self.floor) / self.step), *self._decoder(w, log_sigma, logs, velocities))
        return jnp.sum(jnp.exp(logs) * velocities, axis=0), decoded.sum(axis=1)
