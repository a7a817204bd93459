"""The curvature of the log joint density in the random effects, H = I + AᵀWA, and solves with it.

The effects of the grouping with most levels make a block-diagonal corner D. Eliminating them leaves a dense Schur
complement S in the others, which is empty where there is one grouping, and small where groupings are nested.
"""

import itertools
from typing import Any

import numpy as np
import scipy  # Its submodules load on first use.

from yudo._numerics.arrays import Array
from yudo._numerics.threads import spans


class Pattern:
    """Where each row's nonzeros lie. A row has `width` effects of its leading group, and the `others` beyond."""

    def __init__(self, groups: Array, count: int, width: int, others: Array, rest: int) -> None:
        self.groups, self.count, self.width, self.others, self.rest = groups, count, width, others, rest
        self.lead = count * width
        #: For each of a row's columns, the index of its effect.
        self.places = np.vstack([groups * width + np.arange(width)[:, None], self.lead + others])
        pairs, places = np.unique(groups * rest + others, return_inverse=True)
        self.pairs = places.reshape(others.shape)
        self.pair_groups, self.pair_others = np.divmod(pairs, max(rest, 1))
        self._starts = np.searchsorted(self.pair_groups, np.arange(count + 1))

    def matrix(self, values: Array) -> Any:
        """Groups × other effects, from a value for each pair that occurs."""
        if self.count * self.rest > 30_000:
            return scipy.sparse.csr_array((values, self.pair_others, self._starts), (self.count, self.rest))
        dense = np.zeros((self.count, self.rest))
        dense[self.pair_groups, self.pair_others] = values
        return dense

    def product_at_pairs(self, left: Any, right: Array) -> Array:
        parts = []
        for groups in spans(self.count, max(1, 2**19 // self.rest)):
            pairs = slice(self._starts[groups.start], self._starts[groups.stop])
            parts.append((left[groups] @ right)[self.pair_groups[pairs] - groups.start, self.pair_others[pairs]])
        return np.concatenate(parts)


class System:
    """Raises `LinAlgError` unless H is positive definite."""

    def __init__(self, pattern: Pattern, products: Array) -> None:
        """`products[c, d]` is each row's contribution to H between its columns c and d."""
        self._pattern, self.products = pattern, products
        width, rest, others = pattern.width, pattern.rest, range(pattern.width, len(products))
        corner = np.empty((pattern.count, width, width))
        for c, d in itertools.combinations_with_replacement(range(width), 2):
            corner[:, c, d] = corner[:, d, c] = np.bincount(pattern.groups, products[c, d], pattern.count) + (c == d)
        if not np.isfinite(corner).all() or (width == 1 and corner.min() <= 0):
            raise np.linalg.LinAlgError
        #: R with R Rᵀ the inverse of each block of the corner.
        self.roots = corner**-0.5 if width == 1 else np.linalg.inv(np.linalg.cholesky(corner)).mT
        self.log_det = -2 * float(np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum())
        if not rest:
            return
        schur = np.eye(rest)
        for c, d in itertools.product(others, repeat=2):
            np.add.at(schur.ravel(), pattern.others[c - width] * rest + pattern.others[d - width], products[c, d])
        size = len(pattern.pair_groups)
        border = [
            sum(np.bincount(pattern.pairs[d - width], products[c, d], size) for d in others) for c in range(width)
        ]
        halfway = np.einsum("pca,cp->ap", self.roots[pattern.pair_groups], np.array(border))
        for part in map(pattern.matrix, halfway):
            schur -= part.T @ part if isinstance(part, np.ndarray) else (part.T.tocsr() @ part).toarray()
        self._gain_values = np.einsum("pca,ap->cp", self.roots[pattern.pair_groups], halfway)
        self._gains = [pattern.matrix(values) for values in self._gain_values]
        self._schur = scipy.linalg.cholesky(schur.T, lower=True, overwrite_a=True, check_finite=False)
        self.log_det += 2 * float(np.log(np.diag(self._schur)).sum())

    def _split(self, vector: Array) -> tuple[Array, Array]:
        pattern = self._pattern
        return vector[: pattern.lead].reshape(pattern.count, pattern.width, *vector.shape[1:]), vector[pattern.lead :]

    def _joined(self, lead: Array, rest: Array) -> Array:
        if len(rest):
            lead = lead - np.stack([gain @ rest for gain in self._gains], axis=1)
        return np.concatenate([lead.reshape(-1, *lead.shape[2:]), rest])

    def solve(self, vector: Array) -> Array:
        lead, rest = self._split(vector)
        if len(rest):
            rest = rest - sum(lead[:, c] @ gain for c, gain in enumerate(self._gains))
            rest = scipy.linalg.cho_solve((self._schur, True), rest, check_finite=False)
        return self._joined(np.einsum("gca,ga->gc", self.roots, np.einsum("gca,gc->ga", self.roots, lead)), rest)

    def draws(self, noise: Array) -> Array:
        """Columns of standard normals, given the covariance H⁻¹."""
        lead, rest = self._split(noise)
        if len(rest):
            rest = scipy.linalg.solve_triangular(self._schur, rest, lower=True, trans="T")
        return self._joined(self.roots @ lead, rest)

    def row_covariances(self) -> Array:
        """The entries of H⁻¹ between each row's own columns, laid out like `products`."""
        if (known := getattr(self, "_covariances", None)) is not None:
            return np.asarray(known)
        pattern, width = self._pattern, self._pattern.width
        corner, result = self.roots @ self.roots.mT, np.empty_like(self.products)
        if pattern.rest:
            inverse = scipy.linalg.lapack.dpotri(self._schur, lower=True)[0].T
            inverse += np.triu(inverse, 1).T
            result[width:, width:] = inverse[pattern.others[:, None], pattern.others]
            for c, gain in enumerate(self._gains):
                border = pattern.product_at_pairs(gain, inverse)
                result[c, width:] = result[width:, c] = -border[pattern.pairs]
                for d, values in enumerate(self._gain_values):
                    corner[:, c, d] += np.bincount(pattern.pair_groups, border * values, pattern.count)
        result[:width, :width] = np.moveaxis(corner[pattern.groups], 0, -1)
        self._covariances = result
        return result
