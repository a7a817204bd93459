"""EM on a linear layout: accelerated in batches for the race, and finished by Newton's method without a Hessian."""

import math
from collections.abc import Callable

import numpy as np

from yudo._inference.mixtures.race import Run, is_spurious
from yudo._inference.newton import Ending
from yudo._models.mixtures.sweeps import Sweeps, shares_and_logs
from yudo._numerics.arrays import Array

#: Up to this many moments, building the missing information once is cheaper than a pass for each product with it.
_MOST_DENSE = 200
_MOST_NEWTON_STEPS = 300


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

    def _toward(self, origin: Array, target: Array) -> Array:
        """`target`, with any moment that must be positive stopped short of zero."""
        return self.sweeps.floored(np.maximum(target, 1e-3 * origin) if self._layout.is_positive else target)

    def _is_spurious(self, moments: Array) -> Array:
        covariances = self._layout.covariances(moments)
        if covariances is None:
            return np.zeros(len(moments), bool)
        return is_spurious(moments[..., 0] * self._evidence, covariances)

    def advance(self, runs: list[Run], steps: int) -> list[Run]:
        """Squared extrapolation (SQUAREM) of pairs of EM steps, kept only where it does not lose."""
        if not runs:
            return []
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
            if not np.any(history[-1] - history[-2] > (1e-7 if self.nat == 1 else 0.02 * self.nat)):
                break
        table = np.array(history).T
        table[self._is_spurious(here), -1] = -np.inf
        return [
            Run(state, (*run.history[:-1], *row)) for run, state, row in zip(runs, here, table.tolist(), strict=True)
        ]

    def finish(self, run: Run, tolerance: float, floor: float, guide: Sweeps) -> tuple[Run, Ending]:
        """Newton's method on the fixed point of EM, in a trust region, until less than `tolerance` nats remain.

        `guide`, a sample of the rows, gives the curvature for as long as the steps that follow from it do well.
        """
        guide = self.sweeps if run.state.size <= _MOST_DENSE else guide
        here, (values, following) = run.state, self._step(run.state[None])
        value, target, history = float(values[0]), following[0], [*run.history[:-1], float(values[0])]
        radius, total, decrement, slow = 0.1, self.sweeps.total, math.inf, 0
        for _ in range(_MOST_NEWTON_STEPS):
            if value == -math.inf or self._is_spurious(here[None])[0]:
                break
            solver = _Solver(guide, here)
            step, gain, is_inside = solver.solve(
                target - here, radius, 0.1 if guide is not self.sweeps else 0.03 if decrement > 1e-2 else 1e-3
            )
            previous, decrement = decrement, 2 * gain * total
            slow = slow + 1 if decrement > previous / 2 else 0
            guide = self.sweeps if slow >= 2 else guide
            if is_inside and value + 10 * decrement + 1 < floor:
                break
            if decrement < tolerance and (is_inside or radius > 1e-2):
                # A moment near zero that EM would raise is invisible to the gain, yet not at a maximum.
                trapped = self._layout.is_positive & (here < 1e-6 * here[:, :1]) & (target > 1.001 * here)
                step = np.where(trapped, 1e-4 * here[:, :1], 0.0) if trapped.any() else step
                is_done = not trapped.any()
            else:
                is_done = False
            trial = self._toward(here, here + step)
            (reached,), (after,) = self._step(trial[None])
            is_better = reached >= value - 1e-15 * (abs(value) + total)
            if is_better:
                radius = min(2 * radius, 1.0) if reached - value > 0.5 * gain * total and not is_inside else radius
                here, value, target = trial, float(reached), after
            if is_done or (not is_better and decrement < tolerance):
                return Run(here, (*history, value)), Ending.PEAK if solver.is_peaked() or _Solver(
                    self.sweeps, here
                ).is_peaked() else Ending.PLATEAU
            if not is_better:
                radius = min(radius, solver.length(step)) / 4
            if not (is_better and is_inside):
                # A plain EM step never loses, and pulls a long step back onto a curved ridge.
                (reached,), (after,) = self._step(target[None])
                here, value, target = target, float(reached), after
            history.append(value)
        return Run(here, (*history, -math.inf)), Ending.STUCK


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

    def _dual(self, change: Array) -> Array:
        return np.asarray(self._sweeps.layout.slopes(self._moments + 1e-30j * change).imag * 1e30)

    def length(self, change: Array) -> float:
        return math.sqrt(max(np.vdot(change, self._dual(change)), 0))

    def solve(self, residual: Array, radius: float, accuracy: float) -> tuple[Array, float, bool]:
        """Steihaug's step within `radius`, its predicted gain per observation, and whether it ended inside."""
        step, dual = np.zeros_like(residual), self._dual(residual)
        direction, direction_dual, gain = residual, dual, 0.0
        first = size = np.vdot(residual, dual)
        reach = 0.0
        for _ in range(self._most):
            if not size > accuracy**2 * first:
                break
            bent = direction - self._missing(direction_dual)
            bend, along, across = (np.vdot(direction_dual, other) for other in (bent, direction, step))
            to_edge = (math.sqrt(max(across**2 + along * (radius**2 - reach), 0)) - across) / along
            length = size / bend if bend > size / to_edge else to_edge
            step, gain = step + length * direction, gain + length * size - length**2 * bend / 2
            if length == to_edge:
                return step, gain, False
            reach += 2 * length * across + length**2 * along
            residual = residual - length * bent
            dual = self._dual(residual)
            previous, size = size, np.vdot(residual, dual)
            direction, direction_dual = residual + size / previous * direction, dual + size / previous * direction_dual
        return step, gain, True

    def is_peaked(self) -> bool:
        """Whether a solve from a random direction meets only curvature that bends down."""
        noise = np.random.default_rng(0).normal(size=self._moments.shape)
        push = self._missing(noise)
        self._most = self._most if self._moments.size <= _MOST_DENSE else 6
        return self.solve(push, 1e6 * self.length(push), 1e-5)[2]
