import math
from typing import Any

import numpy as np

from yudo._families.family import Family, Param, Role, Uncertainty
from yudo._families.support import Support
from yudo._numerics.arrays import Array, Namespace, Numbers, Params
from yudo._numerics.links import CHOLESKY
from yudo._numerics.points import Points
from yudo._numerics.quadrature import first_true
from yudo._numerics.special import LOG_2PI


class MultivariateNormal(Family):
    """Rows of correlated normal measurements.

    Density exp(−(y − mean)ᵀ cov⁻¹ (y − mean) / 2) / √det(2π cov). The estimate of cov has divisor n.
    SciPy: multivariate_normal(mean, cov). R: mvtnorm::dmvnorm(mean, cov).
    """

    params = (Param("mean", role=Role.LOCATION, ndim=1), Param("cov", CHOLESKY, ndim=2))
    support = Support("rows of finite numbers", ndim=1)

    def logpdf(self, xp: Namespace, y: Numbers, mean: Numbers, cov: Numbers) -> Numbers:
        try:
            root = xp.linalg.cholesky(cov)
        except np.linalg.LinAlgError:
            return np.full(np.broadcast_shapes(y.shape, mean.shape, cov.shape[:-1])[:-1], -np.inf)
        whitener = xp.linalg.inv(root).mT
        z = (y - mean) @ whitener if cov.ndim == 2 else ((y - mean)[..., None, :] @ whitener)[..., 0, :]
        log_root = xp.sum(xp.log(xp.diagonal(root, axis1=-2, axis2=-1)), axis=-1)
        return -0.5 * xp.sum(z * z, axis=-1) - (log_root + y.shape[-1] * LOG_2PI / 2)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], mean: Numbers, cov: Numbers) -> Numbers:
        noise = rng.normal(size=(*size, mean.shape[-1]))
        return mean + np.einsum("...ij,...j->...i", np.linalg.cholesky(cov), noise, optimize=True)

    def expectation(self, mean: Numbers, cov: Numbers) -> Numbers:
        return mean

    def variance(self, mean: Numbers, cov: Numbers) -> Numbers:
        return cov

    def to_scipy(self, stats: Any, mean: Numbers, cov: Numbers) -> Any:
        return stats.multivariate_normal(mean, cov)

    def fault(self, params: Params) -> str | None:
        if len({value.shape[-1] for value in params.values()}) > 1:
            return "mean and cov must have the same number of columns"
        return None

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [self.closed_form(points, known)]

    def closed_form(self, points: Points, known: Params) -> Params:
        mean = known["mean"] if "mean" in known else points.mean()
        centred = points.y - mean
        if points.weights is not None:
            centred *= np.sqrt(points.weights)[:, None]
        return {"mean": mean, "cov": centred.T @ centred / points.total}

    def condense(self, points: Points) -> Points | None:
        # A pair of points on each principal axis has the same mean and covariance.
        mean, cov = self.closed_form(points, {}).values()
        sd = np.sqrt(np.diag(cov))
        # Far from zero, such points cannot hold all the digits of the spread.
        if not np.isfinite(cov).all() or np.any((np.abs(mean) > 1e4 * sd) & (sd > 0)):
            return None
        variances, axes = np.linalg.eigh(np.nan_to_num(cov / sd / sd[:, None]))
        reaches = (axes * np.sqrt(len(sd) * np.maximum(variances, 0))).T * sd
        return Points(mean + np.vstack([reaches, -reaches]), np.full(2 * len(sd), points.total / 2 / len(sd)))

    def uncertainty(self, total: float, estimates: Params, points: Points, known: Params) -> Uncertainty:
        cov = (known | estimates)["cov"]
        sd = np.sqrt(np.diag(cov))
        sds = np.outer(sd, sd)
        stderr = {"mean": sd / math.sqrt(total), "cov": np.hypot(sds, cov) / math.sqrt(total)}

        def covariance() -> Array:
            from scipy.linalg import block_diag

            if "cov" not in estimates:
                return np.asarray(cov / total)
            pairs = np.einsum("ik,jl->ijkl", cov, cov)
            of_cov = (pairs + pairs.swapaxes(2, 3)).reshape(cov.size, cov.size)
            return np.asarray((block_diag(cov, of_cov) if "mean" in estimates else of_cov) / total)

        def intervals(drop: float) -> dict[str, tuple[Numbers, Numbers]]:
            share = 2 * drop / total
            ends = {}
            if "mean" in estimates:
                reach = sd * math.sqrt(math.expm1(share) if "cov" in estimates else share)
                ends["mean"] = (estimates["mean"] - reach, estimates["mean"] + reach)
            if "cov" in estimates:
                ends["cov"] = (
                    -sds * _greatest_covariance(-cov / sds, share),
                    sds * _greatest_covariance(cov / sds, share),
                )
            return ends

        return Uncertainty({name: stderr[name] for name in estimates}, covariance, intervals)


def _greatest_covariance(correlation: Array, share: float) -> Numbers:
    """The upper profile limit of the covariance of two standardised columns.

    It is half the variance of their sum less half that of their difference. Those are independent, and multiplying
    either by x costs log x + 1/x − 1 out of the `share` of log-likelihood, so only the split is to be chosen.
    """
    cost = share * np.sin(np.linspace(0, math.pi / 2, 1025)) ** 2

    def price(x: Array) -> Numbers:
        return np.log(x) + 1 / x - 1

    ones = np.ones_like(cost)
    growths = first_true(lambda x: price(x) >= cost, ones, ones * np.inf)
    shrinkages = first_true(lambda x: price(x) <= share - cost, 0 * ones, ones)
    best = np.full(correlation.shape, -np.inf)
    for grown, shrunk in zip(growths, shrinkages, strict=True):
        best = np.maximum(best, ((1 + correlation) * grown - (1 - correlation) * shrunk) / 2)
    return best
