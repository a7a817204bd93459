"""Laplace's approximation to the integral over a block's effects: exact for normal rows, and checkable otherwise."""

import numpy as np

from yudo._models.effects.blocks import Block, Mode
from yudo._numerics.arrays import Array
from yudo._numerics.importance import Bounds, bounds
from yudo._numerics.stencil import Basis
from yudo._numerics.threads import spans

#: The step, in posterior sds of a row's predictor, of the differences that give third derivatives.
_STEP = 0.01


def value(mode: Mode) -> float:
    return mode.value - mode.system.log_det / 2


def gradient(block: Block, mode: Mode, basis: Basis, size: int) -> Array:
    """The exact gradient. The log determinant moves with θ through each row's curvature, the mode and the loadings."""
    places, loadings, slots = block.pattern.places, mode.loadings, block.slots
    covariances, predictors = mode.system.row_covariances(), block.moved(mode.base, loadings, mode.u[places])
    varying = sorted(set(slots))
    selector = np.equal.outer(varying, slots)[:, :, None] * loadings
    variances = np.einsum("acn,cdn,bdn->nab", selector, covariances, selector)
    if len(varying) == 1:
        roots = np.sqrt(np.maximum(variances, 0))
    else:
        lengths, axes = np.linalg.eigh(variances)
        roots = axes * np.sqrt(np.maximum(lengths, 0))[:, None]

    # Half the posterior variance times the third derivatives is how much a row's expected slope exceeds its slope.
    excess = np.zeros((len(predictors), block.size))
    for direction in roots.T:
        moved = list(predictors)
        for slot, move in zip(varying, direction, strict=True):
            moved[slot] = moved[slot] + np.outer([_STEP, -_STEP], move)
        excess += [
            (ends.sum(axis=0) - 2 * slope) / (2 * _STEP**2)
            for ends, slope in zip(block.rows(moved, basis, 1)[1], mode.slopes, strict=True)
        ]
    response = mode.system.solve(block.collect(loadings, excess))[places]
    effective = excess + mode.slopes
    for slot, shift in zip(varying, np.einsum("acn,cn->an", selector, response), strict=True):
        effective -= np.array([row[slot] for row in mode.bends]) * shift

    result = np.zeros(size)
    fixed = np.concatenate([block.design(slot) @ effective[slot] for slot in range(len(predictors))])
    result[: len(fixed)], first = fixed, 0
    for spread, columns in zip(block.spreads, block.columns, strict=True):
        own, slot = slice(first, first + spread.width), spread.slot
        pull = np.einsum(
            "cdn,dn->cn", covariances[own], loadings * np.array([mode.bends[slot][other] for other in slots])
        )
        by_column = effective[slot] * mode.u[places[own]] + mode.slopes[slot] * response[own] - pull
        result[spread.span], first = (columns @ by_column.T)[spread.entries], own.stop
    return result


def importance(block: Block, mode: Mode, basis: Basis, draws: int, rng: np.random.Generator) -> Bounds:
    """The bounds with Laplace's Gaussian as q. Each draw is followed by its mirror image."""
    ratios = []
    for some in spans(draws // 2, max(1, 2**18 // block.size)):
        noise = rng.normal(size=(len(mode.u), some.stop - some.start))
        u = mode.u + np.stack([moves := mode.system.draws(noise).T, -moves], axis=1)
        logs = block.rows(
            block.moved(mode.base, mode.loadings, np.moveaxis(u[..., block.pattern.places], -2, 0)), basis, 0
        )[0]
        ratios.append(logs.sum(axis=-1) + (np.sum(noise**2, axis=0)[:, None] - np.sum(u**2, axis=-1)) / 2)
    return bounds(np.nan_to_num(np.concatenate(ratios).ravel(), nan=-np.inf) - mode.system.log_det / 2)
