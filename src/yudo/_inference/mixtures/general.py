"""EM for any mixture: each M step is a weighted fit of one component, by whatever means that family has."""

import math
from dataclasses import replace

import numpy as np

from yudo._data.chunks import Chunk, Kind
from yudo._families.family import Family
from yudo._families.mixtures.mixture import Mixture
from yudo._inference.attempt import attempt
from yudo._inference.mixtures.race import Run, is_spurious
from yudo._models.likelihood import Likelihood
from yudo._models.objectives import objective_for
from yudo._models.starts import starting_points
from yudo._numerics.arrays import Array, Numbers, Params
from yudo._numerics.links import SOFTMAX
from yudo._numerics.special import log_sum_exp


class GeneralTrack:
    """A run's state is θ of the whole mixture. Rows are in the order of the sample's chunks."""

    def __init__(self, likelihood: Likelihood, evidence: float) -> None:
        assert isinstance(likelihood.family, Mixture)
        self._likelihood, self._family, self._evidence = likelihood, likelihood.family, evidence
        coordinates, thetas = starting_points(likelihood)
        self.objective, self._blank = objective_for(likelihood, coordinates), thetas[0]
        self.nat = likelihood.sample.total / evidence
        self._chunks = likelihood.sample.chunks
        self._weights = np.concatenate([chunk.frequencies for chunk in self._chunks])

    def _component(self, j: int, shares: Array) -> Likelihood:
        whole, family = self._likelihood, self._family
        part, chunks = family.components[j], []
        for chunk, own in zip(self._chunks, np.split(shares, np.cumsum([len(c) for c in self._chunks])), strict=False):
            is_possible = part.support.contains(chunk.y) if chunk.kind is Kind.EXACT else True
            rows = np.flatnonzero((own > 1e-12) & is_possible)
            if len(rows):
                chunks.append(
                    replace(chunk, weights=own * chunk.frequencies, columns=family.own(j, dict(chunk.columns)))[rows]
                )
        sample = replace(whole.sample, chunks=tuple(chunks))
        return Likelihood(part, family.own(j, whole.fixed), sample, family.own(j, dict(whole.predictors)), whole.origin)

    def _maximise(self, shares: Array, theta: Array | None) -> Array:
        """The M step, from the components of `theta` if there is one."""
        coordinates = self.objective.coordinates
        before = {} if theta is None else coordinates.estimates(theta)
        weights = np.maximum(shares @ self._weights / self._weights.sum(), 1e-12)
        estimates: Params = {"weights": weights, "weights.Intercept": SOFTMAX.inverse(weights)}
        for j in range(len(shares)):
            component, prefix = self._component(j, shares[j]), f"{j}."
            if not component.sample.chunks:
                return np.full(len(self._blank), np.nan)
            start = {key.removeprefix(prefix): value for key, value in before.items() if key.startswith(prefix)}
            found = attempt(component, "auto", start, thorough=False)
            estimates |= {self._family.key(j, key): value for key, value in found.estimates.items()}
        # An estimate on an edge is infinite in θ, and is kept just inside.
        return np.asarray(
            np.nan_to_num(coordinates.placed(self._blank, estimates), nan=np.nan, posinf=25.0, neginf=-25.0)
        )

    def _values(self, theta: Array, chunk: Chunk) -> Params:
        return self._likelihood.known(chunk) | self.objective.row_values(theta, chunk)

    def shares_and_logs(self, run: Run) -> tuple[Array, Array]:
        def joint(chunk: Chunk) -> Array:
            def of_rows(part: Family, own: Params) -> Numbers:
                return (
                    part.log_density(chunk.y, own) if chunk.kind is Kind.EXACT else part.log_between(*chunk.ends, own)
                )

            return self._family.joint_logs(of_rows, self._values(run.state, chunk))

        logs = np.hstack([joint(chunk) for chunk in self._chunks])
        totals = log_sum_exp(logs)
        return np.exp(logs - totals), totals

    def is_spurious(self, theta: Array, shares: Array) -> bool:
        family = self._family
        if family.support.discrete:
            return False
        values, centres, spreads = self._values(theta, self._chunks[0][:1]), [], []
        for j, part in enumerate(family.components):
            own = family.own(j, values)
            if family.support.ndim:
                centres.append(part.expectation(**own))
                spreads.append(part.variance(**own) + 1e-300)
            else:
                low, middle, high = part.quantile(np.array([0.25, 0.5, 0.75]), **own).ravel()
                centres.append([middle])
                spreads.append([[(high - low) ** 2]])
        counts = shares @ self._weights * (self._evidence / self._weights.sum())
        kept = slice(-1 if family.support.sums_to_one else None)
        covariances = np.array(spreads)[:, kept, kept]
        # A component whose spread is fixed cannot collapse, however thin it is.
        is_free = [sum(p.name.startswith(f"{j}.") for p in self._likelihood.free) for j in range(len(counts))]
        counts = np.where(np.array(is_free) > 0, counts, np.maximum(counts, 100))
        size = np.abs(covariances).max()
        return bool(is_spurious(counts, np.array(centres)[:, kept] / np.sqrt(size), covariances / size))

    def begin(self, shares: Array) -> list[Run]:
        if (fixed := self._likelihood.fixed.get("weights")) is not None and len(set(self._family.kinds)) == 1:
            # Half the starts give the largest cluster to the largest weight, which chance alone seldom would.
            ranks = np.argsort(np.argsort(fixed))
            shares = np.array(
                [one if i % 2 else one[np.argsort(one @ self._weights)[ranks]] for i, one in enumerate(shares)]
            )
        return [Run(self._maximise(one, None)) for one in shares]

    def advance(self, runs: list[Run], steps: int) -> list[Run]:
        return [self._advance(run, steps) for run in runs]

    def _advance(self, run: Run, steps: int) -> Run:
        theta, history = run.state, list(run.history[:-1])
        for step in range(steps + 1):
            if not np.isfinite(theta).all():
                return Run(theta, (*history, -math.inf))
            shares, logs = self.shares_and_logs(Run(theta))
            if not math.isfinite(value := float(logs @ self._weights)):
                return Run(theta, (*history, -math.inf))
            history.append(value)
            if step == steps or (len(history) > 1 and value - history[-2] < 1e-6):
                break
            theta = self._maximise(shares, theta)
        return Run(theta, (*history[:-1], -math.inf if self.is_spurious(theta, shares) else history[-1]))
