"""Correcting q by importance weights, and the diagnostics of those weights."""

import math
from dataclasses import dataclass

import numpy as np

from yudo._inference.bayes.gaussian import Gaussian, matched_noise
from yudo._models.bayes.target import Target
from yudo._numerics.arrays import NUMPY, Array
from yudo._numerics.importance import bounds
from yudo._numerics.special import LOG_2PI, log_rising


@dataclass(frozen=True)
class Draws:
    points: Array
    #: They sum to 1.
    weights: Array
    log_evidence: float
    log_evidence_se: float


@dataclass(frozen=True)
class Weighed:
    draws: Draws
    elbo: float
    khat: float

    @property
    def effective(self) -> float:
        return float(1 / np.sum(self.draws.weights**2))


def skews_of(target: Target, q: Gaussian, rng: np.random.Generator) -> Array:
    """Each coordinate's c in log p/q ≈ c (ε³ − 3ε), by Stein's identity.

    Thousands of slight skews add up to nats, and so to uneven weights, unless the proposal has them too.
    """
    noise = matched_noise(256, len(q.mean), rng, 0)
    slopes, bends = q.pulled(target.logs_and_slopes(q.placed(noise))[1]), noise**2 - 1
    return np.asarray(np.clip(np.sum(slopes * bends, axis=0) / np.sum(3 * bends**2, axis=0), -0.1, 0.1))


def _skewed(noise: Array, skews: Array) -> tuple[Array, Array]:
    """About ε + c (ε² − 1), but straightening far out so that it stays monotone; and the log of its Jacobian."""
    arcs = np.sqrt(16 + noise**2)
    return noise + skews * (8 * arcs - 33), np.log1p(8 * skews * noise / arcs).sum(axis=1)


def weighed(
    target: Target, q: Gaussian, count: int, df: float, rng: np.random.Generator, skews: Array | None = None
) -> Weighed:
    """Fresh draws from q with Student's tails, in mirrored pairs, and their weights."""
    size = len(q.mean)
    # Draws with exactly the right variances leave little noise in the sds, which mirroring does not help.
    half = matched_noise(count, size, rng, None if 16 * size <= count else 0)[: count // 2]
    half = half * np.sqrt(df / rng.chisquare(df, (count // 2, 1)))
    noise = np.stack([half, -half], axis=1).reshape(count, size)
    bent, stretch = (noise, 0.0) if skews is None else _skewed(noise, skews)
    squares, points = np.einsum("nd,nd->n", noise, noise), q.placed(bent)
    log_q_over_t = (df + size) / 2 * np.log1p(squares / df) - squares / 2 - log_rising(NUMPY, df / 2, size / 2)
    log_ratios = target.unbiased_logs(points, rng) + (squares + size * LOG_2PI) / 2 + q.log_det + stretch
    found = bounds(log_ratios, log_q_over_t)
    # The weights of q itself have a known mean of 1, so dividing by theirs removes the noise that both share.
    own = np.exp(log_q_over_t)
    errors = [
        np.std(shares.reshape(-1, 2).sum(axis=1)) * math.sqrt(count / 2)
        for shares in (found.shares, found.shares - own / own.sum())
    ]
    log_evidence = float(found.weighted - (math.log(own.mean()) if errors[1] < errors[0] else 0))
    return Weighed(
        Draws(points, found.shares, log_evidence, float(min(errors))), float(found.elbo), pareto_shape(found.shares)
    )


def pareto_shape(weights: Array) -> float:
    """k̂, the shape of a generalised Pareto fitted to the largest weights by Zhang and Stephens' posterior mean.

    Above 0.7, a few draws dominate and more of them would hardly help.
    """
    count = int(min(len(weights) / 5, 3 * math.sqrt(len(weights))))
    largest = np.sort(weights)[-count - 1 :]
    excess = largest[1:] - largest[0]
    if not excess[count // 4] > 0:
        return math.inf
    grid = 30 + int(math.sqrt(count))
    ratios = (np.sqrt(grid / (np.arange(grid) + 0.5)) - 1) / (3 * excess[count // 4]) - 1 / excess[-1]
    shapes = np.log1p(np.outer(ratios, excess)).mean(axis=1)
    profile = count * (np.log(ratios / shapes) - shapes - 1)
    support = np.exp(profile - profile.max())
    return float(np.log1p(excess * (support @ ratios / support.sum())).mean())
