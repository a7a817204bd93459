"""The approximations q: a full-rank Gaussian and, for many coordinates, a diagonal one with a few shared factors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from yudo._numerics.arrays import Array

#: From points: the log density at each, and its gradient.
Density = Callable[[Array], tuple[Array, Array]]
#: From numbers that change a q: the changed q, its ELBO less a constant, and the gradient of that.
Change = Callable[[Array], tuple["Gaussian", float, Array]]
_FACTORS = 16


class Gaussian(Protocol):
    @property
    def mean(self) -> Array: ...
    @property
    def log_det(self) -> float: ...
    def placed(self, noise: Array) -> Array: ...
    def pulled(self, slopes: Array) -> Array: ...
    def shrunk(self) -> Self: ...
    def changes(self, density: Density, rng: np.random.Generator) -> tuple[Array, Change]: ...


def matched_noise(count: int, size: int, rng: np.random.Generator, whitened: int | None = None) -> Array:
    """Mirrored draws of unit variance. The first `whitened` columns are exactly uncorrelated with all others."""
    half = rng.normal(size=(count // 2, size))
    basis = np.linalg.qr(half[:, :whitened])[0]
    half -= basis @ (basis.T @ half)
    half[:, :whitened] = basis
    half /= np.sqrt(np.mean(half**2, axis=0))
    return np.vstack([half, -half])


@dataclass(frozen=True)
class FullRank:
    mean: Array
    root: Array

    @property
    def log_det(self) -> float:
        return float(np.linalg.slogdet(self.root)[1])

    def placed(self, noise: Array) -> Array:
        return np.asarray(self.mean + noise @ self.root.T)

    def pulled(self, slopes: Array) -> Array:
        """Gradients by the noise."""
        return np.asarray(slopes @ self.root)

    def shrunk(self) -> "FullRank":
        return FullRank(self.mean, self.root / 4)

    def changes(self, density: Density, rng: np.random.Generator) -> tuple[Array, Change]:
        """The ELBO on fixed draws, as a function of a change measured in this q's own units."""
        size = len(self.mean)
        noise, (rows, columns) = (
            matched_noise(max(32, min(16 * size, max(128, 4 * size))), size, rng),
            np.tril_indices(size),
        )
        is_diagonal = rows == columns

        def changed(numbers: Array) -> tuple[Gaussian, float, Array]:
            entries, factor = numbers[size:], np.zeros((size, size))
            factor[rows, columns] = np.where(is_diagonal, np.exp(entries), entries)
            q = FullRank(self.placed(numbers[:size]), self.root @ factor)
            logs, slopes = density(q.placed(noise))
            slopes = self.pulled(slopes)
            by_entry = (slopes.T @ noise)[rows, columns] / len(noise)
            by_entry = np.where(is_diagonal, by_entry * factor[rows, columns] + 1, by_entry)
            return q, float(logs.mean() + entries[is_diagonal].sum()), np.append(slopes.mean(axis=0), by_entry)

        return np.zeros(size + len(rows)), changed


@dataclass(frozen=True)
class Factored:
    """Covariance D (I + F Fᵀ) D. A hierarchy of independent units under a few shared parameters has just this form."""

    mean: Array
    scales: Array
    #: F = axes · diag(sizes), with orthonormal axes.
    axes: Array
    sizes: Array

    @classmethod
    def diagonal(cls, mean: Array, scales: Array) -> "Factored":
        return cls(mean, scales, np.zeros((len(mean), 0)), np.zeros(0))

    def with_factors(self, rng: np.random.Generator) -> "Factored":
        axes = np.linalg.qr(rng.normal(size=(len(self.mean), _FACTORS)))[0]
        return Factored(self.mean, self.scales, axes, np.full(_FACTORS, 0.3))

    @property
    def log_det(self) -> float:
        return float(np.log(self.scales).sum() + np.log1p(self.sizes**2).sum() / 2)

    def _stretched(self, rows: Array) -> Array:
        return np.asarray(rows + (rows @ self.axes * (np.sqrt(1 + self.sizes**2) - 1)) @ self.axes.T)

    def placed(self, noise: Array) -> Array:
        return np.asarray(self.mean + self.scales * self._stretched(noise))

    def pulled(self, slopes: Array) -> Array:
        return self._stretched(slopes * self.scales)

    def shrunk(self) -> "Factored":
        return Factored(self.mean, self.scales / 4, self.axes, self.sizes)

    def changes(self, density: Density, rng: np.random.Generator) -> tuple[Array, Change]:
        size, width = self.axes.shape
        shared, own = np.split(matched_noise(64 if width else 8, width + size, rng, width), [width], axis=1)

        def changed(numbers: Array) -> tuple[Gaussian, float, Array]:
            shift, growth, moves = np.split(numbers, [size, 2 * size])
            scales = self.scales * np.exp(growth)
            loadings = self.scales[:, None] * (self.axes * self.sizes + self._stretched(moves.reshape(width, size)).T)
            if not np.isfinite(relative := loadings / scales[:, None]).all():
                return self, -np.inf, numbers
            axes, sizes, turn = np.linalg.svd(relative, full_matrices=False)
            q = Factored(self.placed(shift), scales, axes, sizes)
            logs, slopes = density(q.mean + scales * own + shared @ loadings.T)
            by_growth = scales * np.mean(slopes * own, axis=0) + 1 - axes**2 @ (sizes**2 / (1 + sizes**2))
            by_loading = shared.T @ slopes / len(own) + ((axes * (sizes / (1 + sizes**2))) @ turn).T / scales
            gradient = np.concatenate([self.pulled(slopes.mean(axis=0)), by_growth, self.pulled(by_loading).ravel()])
            return q, float(logs.mean() + q.log_det - self.log_det), gradient

        return np.zeros(size * (2 + width)), changed
