"""Where q is too far from the posterior to reweight: sequential Monte Carlo from one to the other, moved by HMC.

It works on the same batches of gradients as the ELBO, so NumPy models have it too and nothing is compiled again.
"""

import math

import numpy as np
from scipy.special import expit

from yudo._inference.bayes.gaussian import Gaussian
from yudo._inference.bayes.weighting import Draws
from yudo._models.bayes.target import Target
from yudo._numerics.arrays import Array
from yudo._numerics.importance import bounds
from yudo._numerics.special import LOG_2PI

_LEAPFROGS = 10
_MOST_STAGES = 100
#: Moves allowed for the particles to forget where they were. Needing more means that some part is hard to reach.
_MOST_MOVES = 25


class _Swarm:
    """Particles in the units of q, whose density is q^(1 − heat) × posterior^heat."""

    def __init__(self, target: Target, q: Gaussian, count: int, rng: np.random.Generator) -> None:
        self._target, self._q, self._rng, self._log_det = target, q, rng, q.log_det
        self.x = rng.normal(size=(count, len(q.mean)))
        self.ratios, self._slopes = self._against_q(self.x)
        self.heat, self._step, self.divergent = 0.0, len(q.mean) ** -0.25, 0.0

    def _against_q(self, x: Array) -> tuple[Array, Array]:
        logs, slopes = self._target.logs_and_slopes(self._q.placed(x))
        return logs + (np.sum(x * x, axis=1) + x.shape[1] * LOG_2PI) / 2 + self._log_det, self._q.pulled(slopes) + x

    def warm(self) -> tuple[float, float]:
        """Raise the heat until 70% of the particles are effective. Gives the evidence gained and its variance."""
        count, rise = len(self.x), 1 - self.heat
        enough = 0.7 * np.isfinite(self.ratios).sum()
        while (found := bounds(rise * self.ratios)).effective_draws < enough and rise > 1e-6:
            rise *= 0.8
        self.heat = min(self.heat + rise, 1.0) if rise < 1 - self.heat else 1.0
        kept = np.minimum(
            np.searchsorted(np.cumsum(found.shares), (np.arange(count) + self._rng.random()) / count), count - 1
        )
        self.x, self.ratios, self._slopes = self.x[kept], self.ratios[kept], self._slopes[kept]
        return float(found.weighted), float(1 / found.effective_draws - 1 / count)

    def move(self) -> None:
        x, heat, rng = self.x, self.heat, self._rng
        low, high = np.quantile(x[:256], [0.1, 0.9], axis=0)
        # Random lengths of step keep any one length from failing in all the narrow places.
        jitter = rng.uniform(0.2, 1.4, (len(x), 1))
        steps = self._step * jitter * np.maximum(high - low, 1e-3) / 2.56
        momentum = rng.normal(size=x.shape)
        energy = np.sum(momentum**2 + x**2, axis=1) / 2 - heat * self.ratios
        ratios, slopes = self.ratios, self._slopes
        for i in range(_LEAPFROGS):
            momentum = momentum + steps * (heat * slopes - x) / (1 if i else 2)
            x = np.clip(x + steps * momentum, -1e8, 1e8)
            ratios, slopes = self._against_q(x)
        momentum = momentum + steps * (heat * slopes - x) / 2
        error = np.nan_to_num(np.sum(momentum**2 + x**2, axis=1) / 2 - heat * ratios - energy, nan=np.inf)
        accepted = error < rng.exponential(size=len(x))
        self.x[accepted], self.ratios[accepted], self._slopes[accepted] = (
            x[accepted],
            ratios[accepted],
            slopes[accepted],
        )
        self.divergent = float(np.mean(error[jitter[:, 0] < 0.5] > 100))
        self._step *= math.exp(1.5 * (accepted.mean() - 0.8))


def tempered(
    target: Target, q: Gaussian, count: int, rounds: int, rng: np.random.Generator
) -> tuple[Draws, str | None]:
    """`rounds` nearly independent sets of `count` draws, and the reason if they cannot be trusted."""
    swarm, log_evidence, variance = _Swarm(target, q, count, rng), 0.0, 0.0
    for _ in range(_MOST_STAGES):
        gained, error = swarm.warm()
        log_evidence, variance = log_evidence + gained, variance + error
        swarm.move()
        if swarm.heat == 1:
            break
        swarm.move()
    sets, ratios, divergent = [swarm.x.copy()], [], []
    doubt = None if swarm.heat == 1 else "tempering did not reach the posterior"
    while len(sets) <= rounds and not doubt:
        for _ in range(_MOST_MOVES):
            swarm.move()
            divergent.append(swarm.divergent)
            if _memory(sets[-1], swarm.x) < 0.2 + 3 / math.sqrt(count):
                break
        else:
            doubt = "the sampler mixes too slowly, as in a funnel; try a non-centred form or tighter priors"
        sets.append(swarm.x.copy())
        ratios.append(swarm.ratios.copy())
    if not doubt and np.mean(divergent[len(divergent) // 4 :]) > 3e-4:
        doubt = "the sampler diverges where the posterior narrows, as in a funnel; try a non-centred form"
    x = np.concatenate(sets[1:] or sets)
    # Particles that share an ancestor make the plain variance of the running estimate far too small.
    evidence = log_evidence, 10 * math.sqrt(variance)
    if ratios:
        bridged = _bridged(np.concatenate(ratios), _Swarm(target, q, len(x), rng).ratios, log_evidence)
        evidence = bridged if bridged[1] < 0.3 else evidence
    return Draws(q.placed(x), np.full(len(x), 1 / len(x)), *evidence), doubt


def _bridged(at_posterior: Array, at_q: Array, guess: float) -> tuple[float, float]:
    """The log evidence and its error by Meng and Wong's bridge, from log p/q at equally many draws of each."""
    for _ in range(50):
        ours, theirs = expit(guess - at_posterior), expit(at_q - guess)
        guess += float(np.log(theirs.mean() / ours.mean()))
    # The posterior's draws are not quite independent, and count for half.
    return guess, float(np.sqrt((2 * ours.var() / ours.mean() ** 2 + theirs.var() / theirs.mean() ** 2) / len(at_q)))


def _memory(before: Array, after: Array) -> float:
    """The largest correlation, over the coordinates, between where particles were and are, or how far out."""

    def features(x: Array) -> Array:
        squashed = np.tanh(
            (x - np.median(x[:256], axis=0)) / (np.ptp(np.quantile(x[:256], [0.1, 0.9], axis=0), axis=0) + 1e-300)
        )
        both = np.hstack([squashed, np.abs(squashed)])
        return np.asarray((both - both.mean(axis=0)) / (both.std(axis=0) + 1e-300))

    return float(np.mean(features(before) * features(after), axis=0).max())
