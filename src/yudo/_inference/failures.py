"""Saying why a likelihood has no maximum, and what to try."""

import math

import numpy as np

from yudo._data.chunks import Kind
from yudo._errors import FitError, listing
from yudo._inference.attempt import Attempt
from yudo._inference.newton import Climb, Ending
from yudo._models.formula import INTERCEPT
from yudo._models.likelihood import Likelihood
from yudo._models.objective import Objective
from yudo._numerics.links import CHOLESKY


def refuse_hopeless(likelihood: Likelihood) -> None:
    """Raise for data that show at a glance that nothing can be estimated."""
    family, sample = likelihood.family, likelihood.sample
    if not likelihood.free or not family.built_in:
        return
    kinds = {chunk.kind for chunk in sample.pilot.chunks}
    if kinds == {Kind.ABOVE} or (kinds == {Kind.BELOW} and not family.support.discrete):
        raise FitError(
            f"All rows are {kinds.pop().value}, so the likelihood rises for ever as the model moves beyond them. "
            "At least one event, or one row censored on the other side, is needed."
        )
    if family.support.discrete:
        return
    if family.support.ndim:
        y = sample.first.y
        if np.ptp(y[:50], axis=0).min() > 0:
            return
        if any(param.link is CHOLESKY for param in likelihood.free) and len(likelihood.free) > 1:
            if (flat := np.flatnonzero(y.min(axis=0) == y.max(axis=0))).size:
                raise FitError(f"Column {flat[0]} is constant, so its variance is 0 and there is no maximum. Drop it.")
        elif (y == y[0]).all() and len(family.params) == 1:
            raise FitError("All rows are the same, so the likelihood grows without bound. The rows must vary.")
    elif len(likelihood.free) > 1 and sample.high - sample.low <= 2 * math.ulp(sample.low + likelihood.origin):
        value = f"{sample.high + likelihood.origin:.15g}"
        cause = f"Every row allows the value {value}" if sample.is_censored else f"The data are constant (all {value})"
        raise FitError(
            f"{cause}, so the likelihood of {family.name} keeps rising as its spread shrinks to 0. "
            "Fix the parameter that sets the spread, or use data that vary."
        )


def explain(attempts: list[Attempt]) -> str:
    name = attempts[0].face.family.name
    tried = [(found, climb) for found in attempts for climb in found.climbs if climb.ending is not Ending.PEAK]
    tried = [(found, climb) for found, climb in tried if climb.value > -math.inf]
    if not tried:
        return _without_climb(name, attempts[0])
    found, climb = max(
        tried, key=lambda pair: (pair[1].ending is Ending.PLATEAU, round(pair[1].value, 3), len(pair[0].face.path))
    )
    assert found.objective is not None
    coefficients, parameters = _runaways(found.objective, climb)
    if climb.ending is Ending.PLATEAU and coefficients and not parameters:
        return (
            f"The coefficients {listing(coefficients)} have no finite estimate: their columns separate the outcomes "
            "(for some rows or levels, every outcome is at the same extreme), so the likelihood rises for ever as they "
            "grow. Drop or merge those terms or levels, or add data."
        )
    movers = " and ".join(parameters) or f"the coefficients {listing(coefficients)} grow"
    if climb.ending is Ending.PLATEAU and not (parameters or coefficients):
        return (
            f"The data do not determine all the parameters of {name}: the likelihood is flat in some direction. "
            "Fix one of them, or use a simpler model."
        )
    if climb.ending is Ending.PLATEAU:
        return (
            f"The likelihood of {name} has no maximum: it keeps rising, ever more slowly, as {movers}, towards a law "
            "outside this family. Fix one of those parameters, or try another family."
        )
    where = ", ".join(
        f"{key} = {float(value):.4g}"
        for key, value in found.objective.coordinates.estimates(climb.theta).items()
        if np.ndim(value) == 0 and "." not in key
    )
    return (
        f"The likelihood of {name} has no regular maximum on these data: it was still rising at {where or 'the end'}"
        f"{f', as {movers}' if parameters or coefficients else ''}. That happens when the density piles up on a few "
        "values, or fits them exactly. Fix a parameter, use more data, or try a simpler model"
        f"{'.' if found.face.family.built_in else '; also check the function and its starting values.'}"
    )


def _without_climb(name: str, first: Attempt) -> str:
    if first.ending is Ending.IMPOSSIBLE:
        if not first.face.family.built_in:
            return "Custom's function is not finite for every row at the starting values, or near them. Change them."
        return (
            f"No values of the free parameters of {name} make every row possible. Check the fixed ones, and any limits."
        )
    if "cov" in first.estimates:
        return (
            "The covariance is singular: some column is a linear combination of the others, or there are too few rows. "
            "Drop a column, or add rows."
        )
    values = ", ".join(f"{key} = {value:g}" for key, value in first.estimates.items() if np.ndim(value) == 0)
    return f"The data have no spread, so the likelihood of {name} grows without bound, at {values}. They must vary."


def _runaways(objective: Objective, climb: Climb) -> tuple[list[str], list[str]]:
    """The coefficients that were running off when a climb ended, and what the other parameters were doing."""
    history = np.array(climb.history)
    gap = 0.01 if climb.ending is Ending.PLATEAU else (history[-1] - history[0]) / 10
    late = min(int(np.argmax(history >= history[-1] - gap)), max(len(history) - 2, 0))
    drift = (climb.theta - climb.trail[late]) / np.where(
        objective.metric == 1, 1, np.abs(climb.trail[late]) / 10 + 1e-9
    )
    bar = max(np.abs(drift).max() / 20, 0.05)
    coefficients, parameters = [], []
    for part in objective.coordinates.parts:
        move = drift[part.span]
        if np.abs(move).max() < bar:
            continue
        name = objective.likelihood.original_name(part.name) or part.name
        if part.predictor is None:
            rises = np.ravel(part.link.slope(0.0) if not part.link.ndim else 1.0)[0] * move[np.argmax(np.abs(move))] > 0
            edge = part.link.high if rises else part.link.low
            target = f"nears {edge + part.origin:.6g}" if math.isfinite(edge) else "grows" if rises else "falls"
            parameters.append(f"{name} {'nears its edge' if part.link.ndim else target}")
            continue
        to_coefficients = part.predictor.to_coefficients
        sizes = np.abs(to_coefficients @ move.reshape(part.width, -1).T).max(axis=1)
        sizes /= np.sqrt((to_coefficients * to_coefficients).sum(axis=1))
        terms = [part.predictor.names[i] for i in np.argsort(-sizes) if sizes[i] > sizes.max() / 20]
        coefficients += [f"{name}.{term}" for term in terms if term != INTERCEPT]
        if terms == [INTERCEPT]:
            parameters.append(f"{name} runs off in every row")
    return coefficients, parameters
