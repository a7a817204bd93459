"""EM on a linear layout: accelerated in batches for the race, and finished by Newton's method without a Hessian."""

import math
from collections.abc import Callable

import numpy as np

from yudo._families.mixtures.linear import Layout
from yudo._inference.mixtures.race import Run, is_spurious
from yudo._inference.newton import Ending
from yudo._models.mixtures.sweeps import GUIDE_ROWS, Sweeps, shares_and_logs
from yudo._numerics.arrays import Array

#: Up to this many moments, building the missing information once is cheaper than a pass for each product with it.
_MOST_DENSE = 200
_MOST_NEWTON_STEPS = 300
#: While its steps are longer than this, plain EM does as well as Newton.
_FAR = 0.1


class LinearTrack:
    def __init__(self, sweeps: Sweeps, evidence: float) -> None:
        """`evidence` is the number of observations that the rows really hold, however they have been weighted up."""
        self.sweeps, self._layout, self._evidence = sweeps, sweeps.layout, evidence
        self.nat = sweeps.total / evidence

    def begin(self, shares: Array) -> list[Run]:
        weights = self.sweeps.sample.chunks[0].frequencies / self.sweeps.total
        return [Run(moments) for moments in self.sweeps.floored(self._layout.sums(shares * weights, self.sweeps.table))]

    def shares_and_logs(self, run: Run) -> tuple[Array, Array]:
        shares, logs = shares_and_logs(self._layout.times(self._layout.slopes(run.state), self.sweeps.table))
        return shares, logs + self._layout.constant(self.sweeps.sample.chunks[0].y)

    def _step(self, moments: Array) -> tuple[Array, Array]:
        return self.sweeps.sweep(self._layout.slopes(moments))

    def _evaluated(self, moments: Array) -> tuple[Array, float, Array]:
        """The moments, their log-likelihood, and where an EM step takes them."""
        (value,), (target,) = self._step(moments[None])
        return moments, float(value), target

    def _toward(self, origin: Array, target: Array) -> Array:
        """`target`, with any moment that must be positive stopped short of zero."""
        return self.sweeps.floored(np.maximum(target, 1e-3 * origin) if self._layout.is_positive else target)

    def _is_spurious(self, moments: Array) -> Array:
        covariances = self._layout.covariances(moments)
        if covariances is None:
            return np.zeros(len(moments), bool)
        centres = moments[..., 1 : 1 + covariances.shape[-1]] / moments[..., :1]
        return is_spurious(moments[..., 0] * self._evidence, centres, covariances)

    def advance(self, runs: list[Run], steps: int) -> list[Run]:
        """Squared extrapolation (SQUAREM) of pairs of EM steps, kept only where it does not lose."""
        least = 1e-7 if self.nat == 1 else 0.05 * self.nat
        rested = [run for run in runs if len(run.history) > 1 and run.value - run.history[-2] < least]
        if not (runs := [run for run in runs if not any(run is other for other in rested)]):
            return rested
        here = np.array([run.state for run in runs])
        values, first = self._step(here)
        history, longest = [values], np.full(len(runs), 2.0)
        for _ in range(steps):
            middle, second = self._step(first)
            move, bend = first - here, second - 2 * first + here
            ratio = np.sqrt(np.sum(move**2, axis=(1, 2)) / (np.sum(bend**2, axis=(1, 2)) + 1e-300))
            length = np.clip(np.nan_to_num(ratio), 1, longest)[:, None, None]
            leap = self._toward(second, here + 2 * length * move + length**2 * bend)
            landed, after = self._step(leap)
            gained = landed >= middle
            longest = np.where(gained, longest * np.where(ratio > longest, 3, 1), np.maximum(length[:, 0, 0] / 3, 1))
            here, first = (np.where(gained[:, None, None], *pair) for pair in ((leap, first), (after, second)))
            history.append(np.where(np.isfinite(history[-1]), np.where(gained, landed, middle), -np.inf))
            if not np.any(history[-1] - history[-2] > least):
                break
        table = np.array(history).T
        table[self._is_spurious(here), -1] = -np.inf
        return rested + [
            Run(state, (*run.history[:-1], *row)) for run, state, row in zip(runs, here, table.tolist(), strict=True)
        ]

    def finish(self, run: Run, tolerance: float, floor: float) -> tuple[Run, Ending]:
        """Newton's method on the fixed point of EM, in a trust region, until less than `tolerance` nats remain.

        A sample of the rows in doubt gives the curvature, for as long as the steps that follow from it do well.
        """
        here, value, target = self._evaluated(run.state)
        history, total = [*run.history[:-1], value], self.sweeps.total
        while value > -math.inf and _length(self._layout, here, target - here) > _FAR:
            here, value, target = self._evaluated(target)
            history.append(value)
        if value == -math.inf:
            return Run(here, (*history, value)), Ending.STUCK
        guide = self.sweeps.doubtful(self._layout.slopes(target), GUIDE_ROWS)
        radius, decrement, slow = 2 * _FAR, math.inf, 0
        recent: list[tuple[Array, Array, Array]] = []
        for _ in range(_MOST_NEWTON_STEPS):
            if value == -math.inf or self._is_spurious(here[None])[0]:
                break
            solver = _Solver(guide, here)
            step, gain, is_inside = solver.solve(
                target - here, radius, 0.02 if guide is not self.sweeps or decrement > 1e-2 else 1e-3
            )
            previous, decrement = decrement, 2 * gain * total
            slow = slow + 1 if decrement > previous / 2 else 0
            if slow >= 3 and guide is not self.sweeps:
                guide, slow, recent = self.sweeps.doubtful(self._layout.slopes(here), 6 * guide.sample.size), 0, []
            if guide is not self.sweeps:
                recent = [*recent[-5:], (here, step, _dual(self._layout, here, step))] if is_inside else []
                step = _blended(recent) - here if len(recent) > 1 else step
            if is_inside and value + 10 * decrement + 1 < floor:
                break
            if decrement < tolerance and (is_inside or radius > 1e-2):
                # A moment near zero that EM would raise is invisible to the gain, yet not at a maximum.
                trapped = self._layout.is_positive & (here < 1e-6 * here[:, :1]) & (target > 1.001 * here)
                step = np.where(trapped, 1e-4 * here[:, :1], 0.0) if trapped.any() else step
                is_done = not trapped.any()
            else:
                is_done = False
            trial, reached, after = self._evaluated(self._toward(here, here + step))
            is_better = reached >= value - 1e-15 * (abs(value) + total)
            if is_better:
                radius = min(2 * radius, 1.0) if reached - value > 0.5 * gain * total and not is_inside else radius
                here, value, target = trial, reached, after
            if is_done or (not is_better and decrement < tolerance):
                return Run(here, (*history, value)), Ending.PEAK if solver.is_peaked() or _Solver(
                    self.sweeps, here
                ).is_peaked() else Ending.PLATEAU
            if not is_better and len(recent) > 1:
                recent = []
            elif not is_better:
                radius = min(radius, _length(self._layout, here, step)) / 4
            if not (is_better and is_inside):
                # A plain EM step never loses, and pulls a long step back onto a curved ridge.
                here, value, target = self._evaluated(target)
            history.append(value)
        return Run(here, (*history, -math.inf)), Ending.STUCK


def _blended(recent: list[tuple[Array, Array, Array]]) -> Array:
    """Anderson's blend of where recent steps led, which cancels the error that a sampled curvature gives them all."""
    points, steps, duals = (np.array(items).reshape(len(recent), -1) for items in zip(*recent, strict=True))
    changes, dual_changes = steps[:-1] - steps[-1], duals[:-1] - duals[-1]
    shares = np.linalg.lstsq(dual_changes @ changes.T, -dual_changes @ steps[-1], rcond=1e-10)[0]
    targets = points + steps
    return np.asarray(targets[-1] + shares @ (targets[:-1] - targets[-1])).reshape(recent[0][0].shape)


def _dual(layout: Layout, moments: Array, change: Array) -> Array:
    """The change of slopes that a change of moments makes."""
    return np.asarray(layout.slopes(moments + 1e-30j * change).imag * 1e30)


def _length(layout: Layout, moments: Array, change: Array) -> float:
    """In the metric of the complete information of one row."""
    return math.sqrt(max(float(np.vdot(change, _dual(layout, moments, change))), 0))


class _Solver:
    """Conjugate gradients on I − J, where J is the Jacobian of the EM map, in the metric of the complete information.

    J is the missing information times the derivative of the M step, and is symmetric in that metric. Its eigenvalues
    are below 1 exactly where the likelihood bends down.
    """

    def __init__(self, sweeps: Sweeps, moments: Array) -> None:
        self._sweeps, self._moments = sweeps, moments
        slopes = sweeps.layout.slopes(moments)
        self._missing: Callable[[Array], Array] = lambda change: sweeps.missing_times(slopes, change)
        self._most = 60
        if moments.size <= _MOST_DENSE:
            matrix, self._most = sweeps.missing(slopes), 2 * moments.size
            self._missing = lambda change: (matrix @ change.ravel()).reshape(change.shape)

    def solve(self, residual: Array, radius: float, accuracy: float) -> tuple[Array, float, bool]:
        """Steihaug's step within `radius`, its predicted gain per observation, and whether it ended inside."""
        step, dual = np.zeros_like(residual), _dual(self._sweeps.layout, self._moments, residual)
        direction, direction_dual, gain = residual, dual, 0.0
        first = size = float(np.vdot(residual, dual))
        reach = 0.0
        for _ in range(self._most):
            if not size > accuracy**2 * first:
                break
            bent = direction - self._missing(direction_dual)
            bend, along, across = (float(np.vdot(direction_dual, other)) for other in (bent, direction, step))
            if not along > 0:
                break
            to_edge = (math.sqrt(max(across**2 + along * (radius**2 - reach), 0)) - across) / along
            length = size / bend if bend * to_edge > size else to_edge
            step, gain = step + length * direction, gain + length * size - length**2 * bend / 2
            if length == to_edge:
                return step, gain, False
            reach += 2 * length * across + length**2 * along
            residual = residual - length * bent
            dual = _dual(self._sweeps.layout, self._moments, residual)
            previous, size = size, float(np.vdot(residual, dual))
            direction, direction_dual = residual + size / previous * direction, dual + size / previous * direction_dual
        return step, gain, True

    def is_peaked(self) -> bool:
        """Whether a solve from a random direction meets only curvature that bends down."""
        noise = np.random.default_rng(0).normal(size=tuple(self._moments.shape))
        push = self._missing(noise)
        self._most = self._most if self._moments.size <= _MOST_DENSE else 6
        return self.solve(push, 1e6 * _length(self._sweeps.layout, self._moments, push), 1e-5)[2]
