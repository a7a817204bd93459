"""From a target to weighted draws and a verdict: the ELBO first, then heavier tails, then tempering."""

from dataclasses import dataclass

import numpy as np

from yudo._errors import FitError, listing
from yudo._inference.bayes.gaussian import FullRank
from yudo._inference.bayes.tempering import tempered
from yudo._inference.bayes.variational import best_gaussian
from yudo._inference.bayes.weighting import Draws, Weighed, pareto_shape, skews_of, weighed
from yudo._models.bayes.target import Target
from yudo._numerics.arrays import Array, Params

#: The Monte Carlo error, in posterior sds, that is sought for every mean and sd, and the most that is reliable.
_WANTED, _TOLERATED = 0.025, 0.05
_MOST_KHAT = 0.7
#: Limits on one set of draws: their number times the target's cost, and times its coordinates.
_MOST_WORK, _MOST_NUMBERS = 2e9, 2e7
#: Tempering takes some 200,000 gradients, which is minutes at this cost.
_MOST_TEMPERED = 2e5


@dataclass(frozen=True)
class Approximation:
    draws: Draws
    values: Params
    elbo: float
    khat: float
    method: str
    #: Why the result cannot be trusted, if it cannot.
    doubt: str | None


def approximate(target: Target, rng: np.random.Generator) -> Approximation:
    q, rival = best_gaussian(target, rng)
    size = len(q.mean)
    # Costly models get fewer draws: with many rows the posterior is near Gaussian, and few are needed.
    count = 2 * int(np.clip(1e8 / target.cost, 512, 2048 if size < 500 else 1024))
    skews = None if isinstance(q, FullRank) else skews_of(target, q, rng)
    found = first = weighed(target, q, count, 8 + 4 * size, rng, skews)
    if not np.isfinite(first.draws.log_evidence):
        raise FitError("The posterior density is not finite near its own centre. Check the model and the priors.")
    values, method = target.values(found.draws.points), "elbo"
    errors = _errors(found.draws, values)
    for growth in (2, 4, 16):
        more = 2 * int(min(growth * count, _MOST_WORK / target.cost, _MOST_NUMBERS / size) / 2)
        # Uneven weights from light tails may hide a heavy one, so they are never the last word.
        may_hide = found is first and skews is None and found.draws.weights.max() * count > 3
        wanted = _WANTED if more * target.cost < _MOST_WORK / 4 else 0.8 * _TOLERATED
        is_settled = _is_sound(found) and not may_hide and max(errors.values()) < wanted
        is_hopeless = found.effective < (10 * size if isinstance(q, FullRank) else 100)
        if is_settled or is_hopeless or more < 1.5 * len(found.draws.weights):
            break
        if isinstance(q, FullRank):
            q, method = _matched(q, found.draws), "heavier tails"
        found = weighed(target, q, more, 1 + size // 4 if isinstance(q, FullRank) else 4 * size, rng, skews)
        errors = _errors(found.draws, values := target.values(found.draws.points))
    draws, doubt = found.draws, None
    is_uneven = not _is_sound(found) or found.effective < 400
    is_uneven |= max(errors.values()) > _TOLERATED and found.effective < len(draws.weights) / 2 and size > 30
    # A wide gap may mean a neck that no draw entered, which only the sampler's divergences would show.
    is_far = draws.log_evidence - first.elbo > 0.5 + size / 100 and target.cost < _MOST_TEMPERED / 5
    if (is_uneven or is_far) and not target.is_approximate and target.cost < _MOST_TEMPERED:
        particles = 1024 if max(target.cost, 20 * size) < 1e4 else 512
        (draws, doubt), method = tempered(target, q, particles, 4, rng), "tempering"
        errors = _errors(draws, values := target.values(draws.points))
    elif is_uneven:
        doubt = f"the importance weights are too uneven (k̂ = {found.khat:.2f}), and tempering would take too long"
    if not doubt and (loose := [name for name, error in errors.items() if error > _TOLERATED]):
        doubt = f"the tails of {listing(loose)} are too heavy to give a mean and an sd; the intervals are still sound"
    khat = first.khat if method == "tempering" else found.khat
    return Approximation(draws, values, min(first.elbo, draws.log_evidence), khat, method, rival or doubt)


def _matched(q: FullRank, draws: Draws) -> FullRank:
    """A q with the mean and covariance of the draws, none of which may count for too much."""
    weights = np.minimum(draws.weights, len(draws.weights) ** -0.5)
    noise = np.linalg.solve(q.root, (draws.points - q.mean).T).T
    spread = np.atleast_2d(np.cov(noise.T, aweights=weights))
    return FullRank(
        q.placed(np.average(noise, 0, weights)),
        q.root @ np.linalg.cholesky(spread + 1e-9 * np.diag(np.diag(spread) + 1)),
    )


def _is_sound(found: Weighed) -> bool:
    # Among nearly equal weights, the shape of the largest says nothing.
    return found.khat < _MOST_KHAT or found.draws.weights.max() * len(found.draws.weights) < 8


def _errors(draws: Draws, values: Params) -> dict[str, float]:
    """For each estimate, the larger Monte Carlo error of its mean and its sd, in units of that sd."""
    errors, weights = {}, draws.weights
    for name, value in values.items():
        flat = np.where(weights[:, None] > 1e-100, value.reshape(len(weights), -1), 0.0)
        squares = (flat - weights @ flat) ** 2
        variances = weights @ squares
        varies = variances > 1e-24 * (weights @ flat) ** 2
        squares = squares[:, varies] / variances[varies]
        each = np.maximum(weights**2 @ squares, weights**2 @ (squares - 1) ** 2 / 4)
        errors[name] = float(np.sqrt(each.max(initial=0))) if np.isfinite(variances).all() else np.inf
        # Where a few draws carry the variance, its error is itself unknown: the draws that matter are yet to come.
        if errors[name] > 0.015 and len(each) and _is_dominated(weights * squares[:, each.argmax()]):
            errors[name] = np.inf
    return errors


def _is_dominated(shares: Array) -> bool:
    return bool(shares.max() > 0.015 and pareto_shape(shares) > _MOST_KHAT)
