"""The integral over one grouping's effects, by Gauss–Hermite quadrature centred and scaled at each group's mode."""

import functools
import itertools
from typing import Any

import numpy as np
from scipy import special

from yudo._models.effects.blocks import Block, Mode
from yudo._numerics.arrays import Array
from yudo._numerics.special import log_sum_exp
from yudo._numerics.stencil import Basis

#: Nodes along each axis, from coarse to fine, by the number of effects that a group has.
REFINEMENTS = {1: (7, 11, 17, 25, 41, 65, 101, 161, 301), 2: (5, 7, 11, 17, 25, 41, 65), 3: (5, 7, 11, 15, 21)}


@functools.cache
def _rule(count: int, width: int) -> tuple[Array, Array]:
    """Nodes, and the logs of their weights divided by the standard normal's kernel."""
    x, w = special.roots_hermitenorm(count)
    places = np.array(list(itertools.product(range(count), repeat=width)))
    logs = np.log(w / w.sum())[places].sum(axis=1)
    # A skewed posterior has weight far beyond its Gaussian, so only the remotest corners of a grid are dropped.
    kept = logs > (-300 if width == 1 else -1.2 * count - 15)
    return x[places[kept]], logs[kept] + np.sum(x[places[kept]] ** 2, axis=1) / 2


def by_group(block: Block, values: Array) -> Array:
    """Sums over each group's rows, along the last axis. Rows are in order of group within each kind of censoring."""
    groups = block.pattern.groups
    starts = np.flatnonzero(np.diff(groups, prepend=-1))
    sums = np.add.reduceat(values, starts, axis=-1)
    if len(block.chunks) == 1:
        return np.asarray(sums)
    totals = np.zeros((*values.shape[:-1], block.pattern.count))
    np.add.at(totals.T, groups[starts], sums.T)
    return totals


def placed(modes: Array, roots: Array, count: int) -> Array:
    """The nodes, by effect, node and group."""
    return np.asarray(modes.T[:, None] + np.einsum("gca,ma->cmg", roots, _rule(count, modes.shape[1])[0]))


def weighed(logs: Array, u: Array, roots: Array, count: int) -> tuple[Array, Array]:
    """From each group's log-likelihood at its nodes: its integral, and the nodes' shares of that."""
    joint = np.nan_to_num(logs, nan=-np.inf) - np.sum(u * u, axis=0) / 2 + _rule(count, len(u))[1][:, None]
    totals = log_sum_exp(joint)
    return totals + np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1), np.exp(joint - totals)


def by_louis(scores: Array, shares: Array, curvature: Array) -> tuple[Array, Array]:
    """The gradient is the posterior mean of the score, and the curvature its mean less the score's variance."""
    means = np.einsum("pmg,mg->pg", scores, shares)
    spread_out = ((scores - means[:, None]) * np.sqrt(shares)).reshape(len(scores), -1)
    return means.sum(axis=1), curvature - spread_out @ spread_out.T


def integrate(block: Block, mode: Mode, basis: Basis, count: int, size: int | None) -> tuple[Array, Any, Any]:
    """Each group's log-likelihood and, given the `size` of θ, the block's gradient and curvature."""
    u = placed(mode.u.reshape(-1, block.pattern.width), mode.system.roots, count)
    of_rows = u.take(block.pattern.groups, axis=-1)
    logs, slopes, bends = block.rows(block.moved(mode.base, mode.loadings, of_rows), basis, 2 if size else 0)
    values, shares = weighed(by_group(block, logs), u, mode.system.roots, count)
    if not size:
        return values, None, None
    scores, curvature = scores_and_curvature(block, (u, of_rows), slopes, bends, shares, size)
    return values, *by_louis(scores, shares, curvature)


def scores_and_curvature(
    block: Block, nodes: tuple[Array, Array], slopes: list[Array], bends: list[list[Array]], shares: Array, size: int
) -> tuple[Array, Array]:
    """Each group's score at each node, and the posterior mean of the curvature. `nodes` are by group and by row."""
    pattern, (u, of_rows) = block.pattern, nodes
    row_shares = shares.take(pattern.groups, axis=-1)
    if not np.isfinite(sum(slope.sum() for slope in slopes) + sum(bend.sum() for row in bends for bend in row)):
        slopes = [np.where(row_shares > 1e-30, slope, 0.0) for slope in slopes]
        bends = [[np.where(row_shares > 1e-30, bend, 0.0) for bend in row] for row in bends]
    # Each part of θ multiplies some columns in one predictor; a column of a factor does so times one effect.
    parts: list[tuple[int, int, Array, int | None]] = []
    for slot in range(len(slopes)):
        parts.append((sum(len(part[2]) for part in parts), slot, block.design(slot), None))
    effect = 0
    for spread, columns in zip(block.spreads, block.columns, strict=True):
        for i in range(spread.width):
            parts.append((spread.span.start + int(np.argmax(spread.entries[1] == i)), spread.slot, columns[i:], effect))
            effect += 1

    scores, curvature = np.empty((size, *shares.shape)), np.empty((size, size))
    for first, slot, columns, own in parts:
        for i, column in enumerate(columns):
            scores[first + i] = by_group(block, slopes[slot] * column) * (1 if own is None else u[own])
    weighted: dict[Any, Array] = {}
    for one, other in itertools.combinations_with_replacement(parts, 2):
        if (slots := (one[1], other[1])) not in weighted:
            weighted[slots] = row_shares * bends[one[1]][other[1]]
        factors = [weighted[slots], *(of_rows[part[3]] for part in (one, other) if part[3] is not None)]
        cross = (one[2] * np.einsum(",".join(["mn"] * len(factors)) + "->n", *factors)) @ other[2].T
        rows, across = (slice(part[0], part[0] + len(part[2])) for part in (one, other))
        curvature[rows, across], curvature[across, rows] = cross, cross.T
    return scores, curvature
