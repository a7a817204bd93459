"""The objective of a regression: each row is differentiated by its few linear predictors, and designs do the rest."""

import itertools
from typing import Any

import numpy as np

from yudo._data.chunks import BLOCK, Chunk, Kind
from yudo._models.coordinates import Coordinates
from yudo._models.design import Design
from yudo._models.likelihood import Likelihood
from yudo._models.objective import SHRINKS, Objective, finite_or_impossible
from yudo._numerics import stencil
from yudo._numerics.arrays import NUMPY, Array, Params
from yudo._numerics.expansion import Expansion, SparseExpansion, impossible
from yudo._numerics.stencil import Basis


class RegressionObjective(Objective):
    def __init__(self, likelihood: Likelihood, coordinates: Coordinates) -> None:
        super().__init__(likelihood, coordinates)
        #: For each linear predictor, the parameter that it belongs to.
        self._owners = [part for part in coordinates.parts for _ in range(part.width)]
        self._is_sparse = any(predictor.is_sparse for predictor in likelihood.predictors.values())
        self.units = np.concatenate([np.broadcast_to(part.unit, part.shape).ravel() for part in coordinates.parts])
        self._metric = np.array([self.metric[part.span.start] for part in self._owners])
        is_exact = has_exact_derivatives(likelihood)
        self.has_cheap_gradient = is_exact or len(self._owners) > 2
        count = len(self._owners)
        self._rows = likelihood.block_rows(count * count + count + 1 if not is_exact else count * count)
        if likelihood.family.built_in:
            dense = sum(predictor.n_dense for predictor in likelihood.predictors.values())
            self._rows = min(max(2 * self._rows, 256), BLOCK // 4, max(2**18 // (dense + 1), 1024))
        if self._is_sparse and likelihood.family.separable:
            self._rows = max(self._rows, 2**20 // (count * count + 1))

    def _predictors(self, theta: Array, block: Chunk) -> list[Array]:
        return [part.predictors(theta, block.columns.get(part.name)) for part in self.coordinates.parts]

    def _natural(self, predictors: list[Array]) -> Params:
        parts = zip(self.coordinates.parts, predictors, strict=True)
        return {part.name: part.link.forward(NUMPY, part.linked_rows(u)) for part, u in parts}

    def row_values(self, theta: Array, block: Chunk) -> Params:
        values = self._natural(self._predictors(theta, block))
        return values | self.coordinates.values(theta)

    def _fold(self, function: Any) -> tuple[Any, ...]:
        return self.likelihood.sample.fold(function, self._rows, threads=self.likelihood.family.built_in)

    def terms(self, predictors: list[Array], block: Chunk) -> Any:
        """Each row's log-likelihood, from one array (…, width, rows) of standardised predictors for each parameter."""
        if self._is_exact(block):
            return self._exactly(predictors, block)[0]
        return self.likelihood.terms(block, self._natural(predictors))

    def values(self, thetas: Array) -> Array:
        totals = self._fold(
            lambda block: tuple(block.total(self.terms(self._predictors(t, block), block)) for t in thetas)
        )
        return np.array([finite_or_impossible(total + self.likelihood.constant) for total in totals])

    def _is_exact(self, block: Chunk) -> bool:
        return block.kind is Kind.EXACT and self.likelihood.family.linked_derivatives is not None

    def _exactly(self, predictors: list[Array], block: Chunk) -> tuple[Any, Any, Any]:
        family, known = self.likelihood.family, self.likelihood.known(block)
        assert family.linked_derivatives is not None
        linked = {part.name: part.linked_rows(u) for part, u in zip(self.coordinates.parts, predictors, strict=True)}
        estimable = [param for param in family.params if not param.known]
        held = {param.name: param.link.inverse(known[param.name]) for param in estimable if param.name in known}
        value, gradient, hessian = family.linked_derivatives(block.y, **known | held | linked)
        if held:
            free = [i for i, param in enumerate(estimable) if param.name in linked]
            return value, [gradient[i] for i in free], [[hessian[i][j] for j in free] for i in free]
        return value, gradient, hessian

    def _by_differences(self, predictors: list[Array], block: Chunk, steps: Array, order: int) -> tuple[Any, Any, Any]:
        count = len(steps)
        moves = stencil.offsets(count, order) @ steps.T
        cuts = np.cumsum([u.shape[-2] for u in predictors])[:-1]
        batch = np.broadcast_shapes(*(u.shape[:-2] for u in predictors))
        moves = moves.reshape(len(moves), *[1] * len(batch), count, 1)
        moved = [u + move for u, move in zip(predictors, np.split(moves, cuts, axis=-2), strict=True)]
        shape = (*batch, len(block))
        terms = np.broadcast_to(self.likelihood.terms(block, self._natural(moved)), (len(moves), *shape))
        terms, per_unit = terms.reshape(len(moves), -1), (np.linalg.inv(steps) / self.units).T
        value, gradient = terms[0].reshape(shape), (per_unit @ stencil.gradient(terms, count)).reshape(count, *shape)
        if order == 1:
            return value, gradient, None
        hessian = per_unit @ (per_unit @ stencil.hessian(terms, count).reshape(count, -1)).reshape(count, count, -1)
        return value, gradient, hessian.reshape(count, count, *shape)

    def derivatives(self, predictors: list[Array], block: Chunk, basis: Basis, order: int) -> tuple[Any, Any, Any]:
        """`terms`, and their derivatives by the predictors on their link scales."""
        if self._is_exact(block):
            return self._exactly(predictors, block)
        return self._by_differences(predictors, block, basis.steps, order)

    def adapted(self, basis: Basis, bend: Array) -> tuple[Basis, bool]:
        """The stencil that suits rows whose curvatures in the predictors add up to `bend`."""
        wanted = max(1e-7, 1e5 * self.measured_noise / self.mass)
        if smoothing := self.likelihood.family.smoothing:
            wanted = min(wanted, 0.1 * smoothing / self.likelihood.sample.size)
        return basis.adapted(*np.linalg.eigh(basis.steps.T @ bend @ basis.steps / self.mass), wanted, self._metric)

    def designs(self, block: Chunk) -> list[Design]:
        ones = Design(np.ones((1, len(block))))
        return [block.columns.get(part.name, ones) for part in self._owners]

    def _sums(self, theta: Array, block: Chunk, basis: Basis, order: int) -> tuple[Any, ...]:
        value, gradient, hessian = self.derivatives(self._predictors(theta, block), block, basis, order)
        designs, units, shape = self.designs(block), self.units, (len(block),)

        def weighted(terms: Array) -> Array:
            return np.broadcast_to(terms, shape) if block.weights is None else terms * block.weights

        slopes = np.concatenate([units[i] * design.project(weighted(gradient[i])) for i, design in enumerate(designs)])
        if order == 1:
            return block.total(value), slopes
        bend, crosses = np.empty((len(designs), len(designs))), []
        for i, j in itertools.combinations_with_replacement(range(len(designs)), 2):
            curvature = weighted(hessian[i][j] * (-units[i] * units[j]))
            bend[i, j] = bend[j, i] = curvature.sum()
            crosses.append(designs[i].cross(curvature, designs[j]))
        return block.total(value), slopes, bend, *crosses

    def expand(self, theta: Array, near: Expansion | None = None, order: int = 2) -> Expansion:
        count = len(self._owners)
        basis = (near and near.next_basis) or Basis.initial(count)
        for _ in range(SHRINKS):
            value, gradient, *rest = self._fold(lambda block, basis=basis: self._sums(theta, block, basis, order))
            is_finite = np.isfinite(gradient).all() and (not rest or np.abs(rest[0]).max() < 1e250)
            if is_finite or not np.isfinite(value):
                break
            basis = basis.shrunk()
        if not (is_finite and np.isfinite(value)):
            return impossible(0)
        value = float(value + self.likelihood.constant)
        if order == 1:
            expansion = Expansion(value, gradient)
            expansion.next_basis = basis
            return expansion
        bend, *crosses = rest
        expansion = (SparseExpansion if self._is_sparse else Expansion)(value, gradient, self._assemble(crosses))
        if not all(map(self._is_exact, self.likelihood.sample.pilot.chunks)):
            expansion.next_basis, expansion.is_accurate = self.adapted(basis, bend)
        return expansion

    def _assemble(self, crosses: list[Any]) -> Any:
        count = len(self._owners)
        grid: list[list[Any]] = [[None] * count for _ in range(count)]
        for (i, j), cross in zip(itertools.combinations_with_replacement(range(count), 2), crosses, strict=True):
            grid[j][i], grid[i][j] = cross.T, cross
        if not self._is_sparse:
            return np.block(grid)
        from scipy import sparse

        return sparse.block_array([[sparse.coo_array(cell) for cell in row] for row in grid], format="csc")

    def scores(self, theta: Array, near: Expansion, block: Chunk) -> Any:
        gradient = self.derivatives(
            self._predictors(theta, block), block, near.next_basis or Basis.initial(len(self._owners)), 1
        )[1]
        columns = []
        for unit, slope, design in zip(self.units, gradient, self.designs(block), strict=True):
            slope = np.broadcast_to(unit * slope, len(block))[:, None]
            columns.append(design.dense.T * slope)
            if design.sparse is not None:
                columns.append(design.sparse.multiply(slope))
        if not self._is_sparse:
            return np.hstack(columns)
        from scipy import sparse

        return sparse.hstack([sparse.coo_array(part) for part in columns], format="csr")


def has_exact_derivatives(likelihood: Likelihood) -> bool:
    return likelihood.family.linked_derivatives is not None and not likelihood.sample.is_censored
