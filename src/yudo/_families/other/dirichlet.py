from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import Family, Param
from yudo._families.support import Support
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.quadrature import first_true
from yudo._numerics.special import log_poisson


class Dirichlet(Family):
    """Compositions: rows of positive shares that sum to 1.

    Density Γ(Σα) ∏ yⱼ^(αⱼ − 1) / Γ(αⱼ). SciPy: dirichlet(alpha). R: extraDistr::ddirichlet(alpha).
    """

    params = (Param("alpha", LOG, ndim=1),)
    support = Support("rows of positive shares that sum to 1", 0.0, 1 + 1e-6, ndim=1, sums_to_one=True)

    def logpdf(self, xp: Namespace, y: Numbers, alpha: Numbers) -> Numbers:
        total = xp.sum(alpha, axis=-1)
        parts = log_poisson(xp, alpha, total[..., None] * y) + xp.log(alpha) - xp.log(y)
        return xp.sum(parts, axis=-1) - log_poisson(xp, total, total) - xp.log(total)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], alpha: Numbers) -> Numbers:
        shape = (*size, alpha.shape[-1])
        logs = np.log(rng.gamma(alpha + 1, 1.0, shape)) - rng.exponential(1 / alpha, shape)
        return np.maximum(special.softmax(logs, axis=-1), np.finfo(float).tiny)

    def expectation(self, alpha: Numbers) -> Numbers:
        return alpha / alpha.sum(axis=-1, keepdims=True)

    def variance(self, alpha: Numbers) -> Numbers:
        mean = self.expectation(alpha)
        spread = mean[..., None] * (np.eye(mean.shape[-1]) - mean[..., None, :])
        return spread / (alpha.sum(axis=-1)[..., None, None] + 1)

    def to_scipy(self, stats: Any, alpha: Numbers) -> Any:
        return stats.dirichlet(alpha)

    def starts(self, points: Points, known: Params) -> list[Params]:
        mean = points.mean()
        total = np.sum(mean * (1 - mean)) / points.mean((points.y - mean) ** 2).sum() - 1
        return [{"alpha": mean * max(total, 0.01)}]

    def condense(self, points: Points) -> Points | None:
        # Shrink the geometric means, and let each point add what is left to one entry. Weights restore the means.
        means = np.exp(points.logs.mean())
        if not 0 < means.min() <= means.sum() < 1 - 1e-6:
            return None

        def shares(shrinkage: Numbers) -> Numbers:
            return -np.log(shrinkage) / np.log1p((1 - shrinkage * means.sum()) / (shrinkage * means))

        shrinkage = first_true(lambda s: shares(s[..., None]).sum(axis=-1) <= 1, np.full(1, 1e-200), np.ones(1))
        corners = shrinkage * means + (1 - shrinkage * means.sum()) * np.eye(len(means))
        return Points(corners, points.total * shares(shrinkage))

    def linked_derivatives(self, y: Numbers, alpha: Numbers) -> tuple[Numbers, Numbers, Numbers]:
        alpha = np.exp(np.atleast_2d(alpha))
        total, a = alpha.sum(axis=1), alpha.T
        gradient = a * (special.digamma(total) - special.digamma(a) + np.log(y.T) - (y.sum(axis=1) - 1))
        own = gradient - a * a * special.zeta(2, a)
        shared = a * special.zeta(2, total)
        hessian = [[shared[i] * a[j] + (own[i] if i == j else 0) for j in range(len(a))] for i in range(len(a))]
        return self.logpdf(NUMPY, y, alpha), gradient, hessian
