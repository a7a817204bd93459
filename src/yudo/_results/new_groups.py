"""The distribution of rows whose groups are new, averaged over the effects that those might have."""

import math

import numpy as np

from yudo._families.mixtures.blend import Averaged
from yudo._models.likelihood import Likelihood
from yudo._models.model import Model
from yudo._numerics.arrays import NUMPY, Array, Params

#: How many sds of an effect the grid covers on each side.
_REACH = 7
_MOST_NODES = 2**16
_MOST_CELLS = 2**28


def averaged(face: Likelihood, linked: Params, variances: Params) -> Model:
    """`linked` has the slots with formulas on their link scale, and `variances` what new effects add to them."""
    family, linked, variances = face.family, dict(linked), dict(variances)
    if family.normal_mean in variances and (sd := family.params[1].name) not in variances:
        # A normal effect on a normal mean only widens it.
        wider = np.sqrt(_natural(face, linked)[sd] ** 2 + variances.pop(family.normal_mean))
        linked[sd] = np.log(wider) if sd in face.predictors else wider
    if not variances:
        return Model._of(family, _natural(face, linked))
    # The trapezoid rule resolves a sharp distribution of counts better than a Gauss rule of the same size.
    fewest, most = {1: 281, 2: 41}.get(len(variances), 15), _MOST_NODES ** (1 / len(variances))
    sizes = [int(np.clip(_nodes_needed(face, linked, name, v), fewest, most)) for name, v in variances.items()]
    if (rows := len(next(iter(variances.values())))) * math.prod(sizes) > _MOST_CELLS:
        raise ValueError(
            f"Predict at most {_MOST_CELLS // math.prod(sizes):,} rows of new groups at once, not {rows:,}."
        )
    grid = np.array(np.meshgrid(*(np.linspace(-_REACH, _REACH, size) for size in sizes))).reshape(len(sizes), -1)
    linked = {name: np.expand_dims(value, -1) for name, value in linked.items()}
    for (name, variance), nodes in zip(variances.items(), grid, strict=True):
        linked[name] = linked[name] + np.sqrt(variance)[:, None] * nodes
    weights = np.exp(-np.sum(grid**2, axis=0) / 2)
    return Model._of(Averaged(family, weights / weights.sum()), _natural(face, linked))


def _natural(face: Likelihood, linked: Params) -> Params:
    links = {param.name: param.link for param in face.family.params if param.name in face.predictors}
    return {name: links[name].forward(NUMPY, value) if name in links else value for name, value in linked.items()}


def _nodes_needed(face: Likelihood, linked: Params, name: str, variance: Array) -> float:
    """Enough that a typical observation's density changes little from one node to the next."""
    family = face.family
    if not family.built_in or family.support.ndim:
        return 0.0
    probes = np.array([-3.5, 0.0, 3.5])[:, None, None]
    here, there = (
        _natural(face, linked | {name: linked[name] + np.sqrt(variance) * t}) for t in (probes, probes + 1e-7)
    )
    y = family.quantile(np.array([[0.16], [0.84]]) + 0 * here[name], **here)
    scores = np.abs(family.log_density(y, there) - family.log_density(y, here)).mean(axis=1) / 1e-7
    return float(2 * _REACH * np.max(scores, where=np.isfinite(scores), initial=0))
