"""Fitting a Latent model: maximise the ELBO, then tighten it by importance weighting and maximise that."""

import math
from dataclasses import replace

import numpy as np

from yudo._data.summaries import collapse_ties
from yudo._errors import DataError, FitError
from yudo._inference.attempt import Attempt, best_of
from yudo._inference.failures import explain
from yudo._inference.newton import Climb, Ending, newton
from yudo._models.latent.gaussians import Gaussians, Proposal, best_gaussians
from yudo._models.latent.model import STRETCH, widest_stretch
from yudo._models.latent.objectives import Elbo, Weighted
from yudo._models.likelihood import Likelihood
from yudo._models.starts import starting_points
from yudo._numerics.arrays import Array, Params
from yudo._numerics.expansion import impossible

#: Draws are doubled until one replicate's log-likelihood is this accurate, or there are this many in all.
_WANTED_ERROR = 0.01
_MOST_DRAWS = 2**23
_REPLICATES = 4
_DECADE = math.log(10)


def maximise_latent(likelihood: Likelihood, start: Params | None, rng: np.random.Generator) -> Attempt:
    likelihood = replace(likelihood, sample=collapse_ties(likelihood.sample))
    coordinates, (theta,) = starting_points(likelihood)
    coordinates.check_start(start or {})
    theta, elbo = coordinates.placed(theta, start or {}), Elbo(likelihood, coordinates)
    seeds = rng.integers(2**32, size=2 * _REPLICATES).tolist()
    _check_function(elbo, theta)
    bound = _highest(elbo, theta) if len(theta) else Climb(Ending.PEAK, [theta], [elbo.value(theta)], impossible(0))
    if bound.ending is Ending.STUCK:
        raise FitError(explain([best_of(elbo, [bound], "newton")]))
    theta, objective, climb, loose = bound.theta, None, bound, set[str]()
    proposal, value = _sufficient_proposal(elbo, theta, seeds[:_REPLICATES])
    for _ in range(8 if len(theta) else 0):
        axes, is_loose = elbo.undetermined(theta)
        objective = Weighted(elbo, proposal, axes, is_loose)
        climb = newton(objective, theta, most_steps=30)
        moved, gain = _sufficient_proposal(elbo, climb.theta, seeds[:_REPLICATES])
        if gain <= value:
            # With q at its best, the step did not help: what it had followed was noise in the draws.
            climb = replace(climb, trail=[theta], history=[objective.value(theta)])
            break
        theta, proposal, gain, value = climb.theta, moved, gain - value, gain
        if gain < 0.05 and climb.ending is not Ending.STUCK:
            break
    else:
        if len(theta):
            raise FitError(explain([best_of(elbo, [replace(climb, ending=Ending.STUCK)], "newton")]))
    if objective:
        for keys, span, jacobian in coordinates.jacobians(theta):
            moves = np.linalg.norm(jacobian @ axes[span] * is_loose, axis=1) / np.linalg.norm(
                jacobian @ axes[span], axis=1
            )
            loose |= set(keys) if moves.max() > 0.1 or climb.ending is Ending.PLATEAU else set()

    # Fresh draws, so that the maximum is not flattered by those that it was fitted to.
    lower, logs = _replicates(elbo, theta, proposal, seeds[_REPLICATES:])
    value, estimates = float(elbo.rows.total(logs.mean(axis=0))), coordinates.estimates(theta)
    edges = {p.name for p in coordinates.parts if p.name in loose and p.param.edges and np.abs(theta[p.span]).max() > 4}
    return Attempt(
        likelihood,
        Ending.PEAK,
        value,
        estimates,
        "elbo",
        objective,
        replace(bound.then(climb) if objective else bound, ending=Ending.PEAK),
        edges=frozenset(edges),
        loose=frozenset(loose),
        kind="importance",
        error=_error(elbo, logs) / math.sqrt(_REPLICATES),
        elbo=min(float(elbo.rows.total(lower.mean(axis=0))), value),
    )


def _check_function(elbo: Elbo, theta: Array) -> None:
    params, rows, dim = elbo.params(theta), elbo.rows, elbo.dim
    elbo.joint.check_dim(params, rows, dim)
    is_impossible = best_gaussians(elbo.joint, params, rows, Gaussians.standard(len(rows), dim))[1] == -math.inf
    if is_impossible.all():
        raise FitError(
            "Latent's function, or its gradient, is not finite near z = 0 at the starting values. "
            "z takes any real values, so transform it where it must be positive, and add the Jacobian."
        )
    if is_impossible.any():
        raise DataError(
            f"Latent's function, or its gradient, is not finite for y = {rows.y[is_impossible.argmax()]} near z = 0 at "
            "the starting values. Check that the model can produce that row."
        )


def _highest(elbo: Elbo, theta: Array) -> Climb:
    """The ELBO's maximum, whatever the data's units.

    As a spread of z shrinks the ELBO flattens and the other parameters stall, so that edge traps a climb even where it
    is far from the best. Spreads are therefore sized first, and any that ends far out is tried at every size.
    """
    unit = np.eye(len(theta))
    spans = [part.span for part in elbo.coordinates.parts if part.param.edges]
    for direction in (unit[span].sum(axis=0) for span in spans):
        value = elbo.value(theta)
        for _ in range(15):
            if not (larger := elbo.value(theta + _DECADE * direction)) > value:
                break
            theta, value = theta + _DECADE * direction, larger
    climb = _raised(elbo, theta)
    for _ in range(5):
        far = [i for span in spans for i in range(span.start, span.stop) if abs(climb.theta[i]) > 4]
        trials = [climb.theta + (size - climb.theta[i]) * unit[i] for i in far for size in _DECADE * np.arange(-8, 13)]
        if not trials or not (values := elbo.values(np.array(trials))).max() > climb.value + 1e-3:
            break
        climb = climb.then(_raised(elbo, trials[values.argmax()]))
    return climb


def _raised(elbo: Elbo, theta: Array) -> Climb:
    """The ELBO's maximum. Curvature learnt on the way can be stale, so the climb sets out afresh until it stays put."""
    climb = newton(elbo, theta, most_steps=25)
    for _ in range(30):
        later = newton(elbo, climb.theta, most_steps=100)
        if later.ending is Ending.IMPOSSIBLE:
            break
        climb, gain = climb.then(later), later.value - climb.value
        if gain < 1e-3:
            return replace(climb, ending=Ending.PEAK if np.abs(climb.theta * elbo.metric).max() < 100 else Ending.STUCK)
    return replace(climb, ending=Ending.STUCK)


def _replicates(elbo: Elbo, theta: Array, proposal: Proposal, seeds: list[int]) -> Array:
    """Each row's ELBO and its log-likelihood, both with one row for each seed."""
    params = elbo.params(theta)
    return np.stack([replace(proposal, seed=seed).estimates(elbo.joint, params, elbo.rows) for seed in seeds], axis=1)


def _error(elbo: Elbo, replicates: Array) -> float:
    """The standard error of one replicate's total."""
    return math.sqrt(elbo.rows.frequencies**2 @ replicates.var(axis=0, ddof=1))


def _sufficient_proposal(elbo: Elbo, theta: Array, seeds: list[int]) -> tuple[Proposal, float]:
    """The best q at θ, with whichever tails and however many draws make it accurate; and the log-likelihood by it."""
    q, rows = elbo.best_q(theta)[0], len(elbo.rows)
    fewest = int(np.clip(2 ** math.floor(math.log2(2**19 / rows)), 32, 256))

    def tried(proposal: Proposal) -> tuple[float, Proposal, float]:
        logs = _replicates(elbo, theta, proposal, seeds)[1]
        return _error(elbo, logs), proposal, float(elbo.rows.total(logs.mean(axis=0)))

    error, proposal, value = tried(Proposal(q, fewest, STRETCH, seeds[0]))
    # Plain tails hide their own error in rare draws, so they are chosen only where q is all but exact.
    if (plain := tried(Proposal(q, fewest, 0.0, seeds[0])))[0] < error / 10:
        error, proposal, value = plain
    elif widest_stretch(elbo.dim) > STRETCH and error > _WANTED_ERROR:
        wide = tried(Proposal(q, fewest, widest_stretch(elbo.dim), seeds[0]))
        error, proposal, value = wide if wide[0] < error else (error, proposal, value)
    while error > _WANTED_ERROR and 2 * proposal.draws * rows <= _MOST_DRAWS and proposal.draws < 2**16:
        error, proposal, value = tried(replace(proposal, draws=2 * proposal.draws))
    return proposal, value
