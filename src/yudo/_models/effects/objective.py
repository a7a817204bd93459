"""The likelihood of a mixed model, with its random effects integrated out."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from yudo._models.effects import laplace, quadrature
from yudo._models.effects.blocks import Block, Mode, partition
from yudo._models.effects.spreads import MixedCoordinates
from yudo._models.likelihood import Likelihood
from yudo._models.objective import Objective, finite_or_impossible
from yudo._models.regression import RegressionObjective
from yudo._numerics.arrays import Array
from yudo._numerics.expansion import Expansion, Secants, impossible
from yudo._numerics.stencil import Basis
from yudo._numerics.threads import parallel_map


class MixedObjective(Objective):
    coordinates: MixedCoordinates
    has_cheap_gradient = False

    def __init__(self, likelihood: Likelihood, coordinates: MixedCoordinates, *, each_alone: bool = False) -> None:
        super().__init__(likelihood, coordinates)
        self._fixed, spreads = RegressionObjective(likelihood, coordinates.fixed), coordinates.spreads
        self.is_exact = not likelihood.sample.is_censored and all(
            s.owner.name == likelihood.family.normal_mean for s in spreads
        )
        width = sum(spread.width for spread in spreads)
        #: The numbers of quadrature nodes to choose from; none where Laplace's approximation is used.
        self.refinements = quadrature.REFINEMENTS.get(width, ()) if len({s.effect.group for s in spreads}) == 1 else ()
        if self.refinements and self.is_exact:
            # Three nodes integrate the polynomials of a normal model's value, gradient and curvature exactly.
            self.refinements = (3,)
        self.nodes = self.refinements[0] if self.refinements else 0
        self._rows = 2**13 // (1 if width == 1 or not self.nodes else 4 ** (width - 1))
        rows = 1 if each_alone and not self.nodes else self._rows
        self.blocks = partition(self._fixed, coordinates, rows) if likelihood.sample.is_held else []
        self.basis = Basis.initial(len(coordinates.parts))
        self._secants = Secants()

    @property
    def kind(self) -> str:
        return "exact" if self.is_exact else "quadrature" if self.nodes else "laplace"

    def on(self, likelihood: Likelihood) -> Objective:
        raise ValueError("With random effects the rows are not independent, and this needs them to be.")

    def noise(self, value: float) -> float:
        return 30 * super().noise(value)

    def at_modes(
        self, theta: Array, function: Callable[[Block, Mode], Any], *, is_rough: bool = False
    ) -> list[Any] | None:
        """`function` of each block and its mode; None if some block has no likelihood at θ.

        Quadrature is only centred on the mode, so for it a rough one will do.
        """

        def of_block(block: Block) -> Any:
            mode = block.mode(theta, self.basis, 1e-10 if is_rough else 1e-18)
            return mode and function(block, mode)

        is_threaded = self.likelihood.family.built_in
        results = parallel_map(of_block, self.blocks) if is_threaded else list(map(of_block, self.blocks))
        return None if any(result is None for result in results) else results

    def group_values(self, theta: Array) -> Array:
        """The log-likelihood of each group or, under Laplace's approximation, of each block."""

        def of_block(block: Block, mode: Mode) -> Any:
            return (
                quadrature.integrate(block, mode, self.basis, self.nodes, None)[0]
                if self.nodes
                else [laplace.value(mode)]
            )

        return np.concatenate(self.at_modes(theta, of_block, is_rough=bool(self.nodes)) or [[-math.inf]])

    def values(self, thetas: Array) -> Array:
        return np.array([finite_or_impossible(self.group_values(theta).sum()) for theta in thetas])

    def _sums(self, theta: Array) -> list[Any] | None:
        def of_block(block: Block, mode: Mode) -> tuple[Any, ...]:
            bend = np.array([[entry.sum() for entry in row] for row in mode.bends])
            if not self.nodes:
                return bend, laplace.value(mode), laplace.gradient(block, mode, self.basis, len(theta))
            values, gradient, curvature = quadrature.integrate(block, mode, self.basis, self.nodes, len(theta))
            return bend, values.sum(), gradient, curvature

        sums = [
            sum(items) for items in zip(*self.at_modes(theta, of_block, is_rough=bool(self.nodes)) or [], strict=True)
        ]
        return sums if sums and all(np.isfinite(item).all() for item in sums) else None

    def expand(self, theta: Array, near: Expansion | None = None, order: int = 2) -> Expansion:
        if not (sums := self._sums(theta)):
            return impossible(len(theta))
        bend, value, gradient, *curvature = sums
        if curvature or order == 1:
            expansion = Expansion(float(value), gradient, *curvature)
        else:
            expansion = self._secants.expansion(theta, float(value), gradient, self._gradient, is_fresh=near is None)
        self.basis = self._fixed.adapted(self.basis, bend)[0]
        return expansion

    def _gradient(self, theta: Array) -> Array | None:
        sums = self._sums(theta)
        return sums and sums[2]  # type: ignore[return-value]

    def conditional_effects(self, theta: Array) -> list[tuple[Array, Array]]:
        """For each spread, each level's modal effects and their posterior sds, in the user's units."""
        spreads = self.coordinates.spreads
        found = {s: np.zeros((2, len(s.effect.levels), s.width)) for s in spreads}

        def record(block: Block, mode: Mode) -> bool:
            covariances, first = mode.system.row_covariances(), 0
            for spread, levels in zip(block.spreads, block.levels, strict=True):
                own, root = slice(first, first + spread.width), spread.root(theta)
                rows = np.unique(block.pattern.places[first], return_index=True)[1]
                found[spread][0, levels] = (root @ mode.u[block.pattern.places[own, rows]]).T
                found[spread][1, levels] = np.sqrt(np.einsum("ac,cdn,ad->na", root, covariances[own, own, rows], root))
                first = own.stop
            return True

        self.at_modes(theta, record)
        return [(found[spread][0], found[spread][1]) for spread in spreads]
