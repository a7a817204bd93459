"""Racing many starts of EM against each other, and the rule that disqualifies a spurious one."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import chdtri

from yudo._inference.mixtures.seeding import Seeder
from yudo._numerics.arrays import Array

#: A run this many nats behind the leader is dropped.
_HOPELESS = 150


@dataclass(frozen=True)
class Run:
    state: Array
    #: The log-likelihood at each iteration; −∞ once the run is spurious or has broken down.
    history: tuple[float, ...] = ()

    @property
    def value(self) -> float:
        return self.history[-1]


class Track(Protocol):
    #: What one nat of real evidence counts for, where rows have been weighted up.
    nat: float

    def begin(self, shares: Array) -> list[Run]: ...
    def advance(self, runs: list[Run], steps: int) -> list[Run]: ...
    def shares_and_logs(self, run: Run) -> tuple[Array, Array]: ...


def is_spurious(counts: Array, centres: Array, covariances: Array) -> Array:
    """Whether some component rests on few rows and is, in some direction, negligibly thin beside the others.

    Any d + 1 rows fit a flat ellipsoid, and each further row makes an accident of a given thinness rarer.
    Rows far from every other component are no such accident. Neither the data's units nor a small weight alone matter.
    `counts` is (…, k), `centres` (…, k, d) and `covariances` (…, k, d, d).
    """
    d = covariances.shape[-1]
    if counts.shape[-1] == 1:
        return np.zeros(counts.shape[:-1], bool)
    weighted = counts[..., None, None] * covariances
    others = (weighted.sum(axis=-3, keepdims=True) - weighted) / (counts.sum(-1, keepdims=True) - counts)[
        ..., None, None
    ]
    variances, axes = np.linalg.eigh(np.nan_to_num(others))
    whitener = axes / np.sqrt(np.maximum(variances, 1e-300))[..., None, :]
    thinness = np.linalg.eigvalsh(np.nan_to_num(whitener.mT @ covariances @ whitener))[..., 0]
    is_thin = thinness < np.maximum(np.exp(-3 - 0.8 * np.maximum(counts - d, 0)), 1e-24)
    if (may_be_real := is_thin & (counts > d + 1.5) & (thinness > 1e-6)).any():
        is_thin &= ~(may_be_real & _is_isolated(centres, covariances))
    return np.asarray(is_thin.any(axis=-1))


def _is_isolated(centres: Array, covariances: Array) -> Array:
    """Whether each centre lies where every other component would put under one row in a million."""
    k, d = centres.shape[-2:]
    gaps = centres[..., None, :, :] - centres[..., None, :]
    variances, axes = np.linalg.eigh(np.nan_to_num(covariances))
    distances = np.sum((gaps @ axes) ** 2 / np.maximum(variances, 1e-300)[..., None, :], axis=-1)
    return np.asarray(np.all((distances > chdtri(d, 1e-6)) | np.eye(k, dtype=bool), axis=-2))


def leaders(runs: list[Run], count: int, nat: float) -> list[Run]:
    """The best runs, less any that has arrived at the same value as a better one."""
    kept: list[Run] = []
    for run in sorted((run for run in runs if run.value > -np.inf), key=lambda run: -run.value):
        if len(kept) < count and (not kept or kept[-1].value - run.value > (1e-5 if nat == 1 else 0.05 * nat)):
            kept.append(run)
    return kept


def heat(track: Track, shares: Array, steps: int, finalists: int) -> tuple[list[Run], float]:
    """Successive halving: a few steps from every start, and ever more from ever fewer.

    Gives the best runs, and the share of the starts that had all but reached the winner after the first steps.
    """
    first = runs = track.advance(track.begin(shares), steps)
    for rest in (2, 6, 12):
        runs = leaders(runs, max(len(shares) // rest, finalists), track.nat)
        runs = track.advance(
            [run for run in runs if run.value > runs[0].value - _HOPELESS * track.nat], steps * (1 + rest // 4)
        )
    runs = leaders(runs, finalists, track.nat)
    return runs, float(np.mean([run.value > runs[0].value - 2 * track.nat for run in first])) if runs else 0.0


def race(track: Track, seeder: Seeder, starts: int, steps: int, finalists: int) -> list[Run]:
    """A heat of fresh starts, then heats of rearrangements of the leader for as long as they improve on it."""
    best, agreement = heat(track, seeder.fresh(starts), steps, finalists)
    is_settled = seeder.k == 1 or (track.nat > 1 and agreement >= 0.35)
    for _ in range(6 if best and not is_settled else 0):
        before = best[0].value
        rearranged = seeder.rearranged(*track.shares_and_logs(best[0]), max(starts // 3, 3))
        best = leaders(best + heat(track, rearranged, steps, 2)[0], finalists, track.nat)
        if best[0].value < before + (0.1 if track.nat == 1 else 3 * track.nat):
            break
    return best
