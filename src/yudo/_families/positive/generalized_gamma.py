import math
from typing import Any

import numpy as np
from scipy import special

from yudo._families.family import Family, Limit, Param, Role, each
from yudo._families.positive.pareto import Pareto
from yudo._families.positive.power_function import PowerFunction
from yudo._families.support import POSITIVE
from yudo._numerics.arrays import NUMPY, Namespace, Numbers, Params
from yudo._numerics.incomplete import log_gamma_lower, log_gamma_upper
from yudo._numerics.links import LOG
from yudo._numerics.points import Points
from yudo._numerics.special import LOG_2PI, log1mexp, log_rising, stirling_error

_LOG_OF_END = {"mu": lambda limit: np.log(limit["scale"])}
#: Below this |q|, the gamma variable has lost more digits than Temme's expansion of its tails does.
_NEARLY_LOGNORMAL = 1e-3


def _kernel(xp: Namespace, w: Numbers, q: Numbers) -> Numbers:
    """(exp(qw) − 1 − qw) / q², which is w²/2 at q = 0."""

    def series(w: Numbers, q: Numbers) -> Numbers:
        x = q * w
        return w * w / 2 * (1 + x / 3 * (1 + x / 4 * (1 + x / 5 * (1 + x / 6 * (1 + x / 7 * (1 + x / 8))))))

    def direct(w: Numbers, q: Numbers) -> Numbers:
        x = q * w
        return (xp.expm1(x) - x) / (q * q)

    def careful(w: Numbers, q: Numbers) -> Numbers:
        return xp.branch(xp.abs(q * w) < 0.03, series, direct, w, q)

    return xp.branch(xp.abs(q) < 0.03, careful, direct, w, q)


class GeneralizedGamma(Family):
    """Prentice's family, which holds the lognormal (q = 0), Weibull (q = 1) and gamma (q = sigma).

    log Y = mu + sigma·log(q² G) / q, where G is gamma with shape 1 / q². q may have either sign.
    SciPy: gengamma(1 / q², q / sigma, scale=exp(mu + sigma·log(q²) / q)). R: flexsurv::dgengamma(mu, sigma, q).
    """

    params = (Param("mu", role=Role.LOG_LOCATION), Param("sigma", LOG), Param("q"))
    support = POSITIVE
    limits = (
        Limit({"sigma": 0.0, "q": math.inf}, PowerFunction(), derived=_LOG_OF_END),
        Limit({"sigma": 0.0, "q": -math.inf}, Pareto(), derived=_LOG_OF_END),
    )

    def logpdf(self, xp: Namespace, y: Numbers, mu: Numbers, sigma: Numbers, q: Numbers) -> Numbers:
        log_y = xp.log(y)
        error = xp.branch(xp.abs(q) < 1e-4, lambda q: q * q / 12, lambda q: stirling_error(xp, 1 / (q * q)), q)
        return -(xp.log(sigma) + LOG_2PI / 2 + error) - log_y - _kernel(xp, (log_y - mu) / sigma, q)

    def logcdf(self, y: Numbers, mu: Numbers, sigma: Numbers, q: Numbers) -> Numbers:
        return self._log_below((np.log(y) - mu) / sigma, q)

    def logsf(self, y: Numbers, mu: Numbers, sigma: Numbers, q: Numbers) -> Numbers:
        return self._log_below((mu - np.log(y)) / sigma, -q)

    def _log_below(self, w: Numbers, q: Numbers) -> Numbers:
        def by_gamma(w: Numbers, q: Numbers) -> Numbers:
            shape = 1 / (q * q)
            log_x = q * w + np.log(shape)
            logs = NUMPY.branch(q > 0, log_gamma_lower, log_gamma_upper, shape, np.exp(log_x))
            first_term = shape * log_x - special.gammaln(shape + 1)
            return np.where(log_x < -600, np.where(q > 0, first_term, log1mexp(NUMPY, first_term)), logs)

        def by_expansion(w: Numbers, q: Numbers) -> Numbers:
            root = np.sign(w) * np.sqrt(2 * _kernel(NUMPY, w, q))
            eta = q * root
            shift = np.where(np.abs(eta) < 1e-3, 1 / 3 - eta / 12 + 2 * eta**2 / 135, 1 / eta - 1 / np.expm1(q * w))
            mills = math.sqrt(2 / math.pi) / special.erfcx(-root / math.sqrt(2))
            return special.log_ndtr(root) + np.log1p(q * shift * mills)

        return NUMPY.branch(np.abs(q) < _NEARLY_LOGNORMAL, by_expansion, by_gamma, w, q)

    def quantile(self, probability: Numbers, /, mu: Numbers, sigma: Numbers, q: Numbers) -> Numbers:
        shape = 1 / (q * q)
        x = np.where(q > 0, special.gammaincinv(shape, probability), special.gammainccinv(shape, probability))
        if np.any((np.abs(q) < _NEARLY_LOGNORMAL) | (x < 1e-290)):
            return super().quantile(probability, mu=mu, sigma=sigma, q=q)
        return np.exp(mu + sigma * np.log(x / shape) / q)

    def sample(
        self, rng: np.random.Generator, size: tuple[int, ...], mu: Numbers, sigma: Numbers, q: Numbers
    ) -> Numbers:
        # Gamma(a) is Gamma(a + 1)·U^(1/a), which keeps the logarithm of a small draw finite.
        shape = np.minimum(1 / (q * q), 1e20)
        log_gamma = np.log(rng.gamma(shape + 1, 1 / shape, size)) - rng.exponential(1 / shape, size)
        return np.exp(mu + sigma * np.where(np.abs(q) < 1e-9, rng.normal(size=size), log_gamma / q))

    def _log_moment(self, power: Numbers, q: Numbers) -> Numbers:
        """log E exp(power·W)."""
        shape, k = 1 / (q * q), power / q
        exact = np.where(shape + k > 0, log_rising(NUMPY, shape, k), np.inf)
        return np.where(np.abs(q) < 1e-6, power * (power - q) / 2 - q * power**3 / 6, exact)

    def expectation(self, mu: Numbers, sigma: Numbers, q: Numbers) -> Numbers:
        return np.exp(mu + self._log_moment(sigma, q))

    def variance(self, mu: Numbers, sigma: Numbers, q: Numbers) -> Numbers:
        first, second = self._log_moment(sigma, q), self._log_moment(2 * sigma, q)
        return np.where(second < np.inf, np.exp(2 * (mu + first)) * np.expm1(second - 2 * first), np.inf)

    def to_scipy(self, stats: Any, mu: Numbers, sigma: Numbers, q: Numbers) -> Any:
        if np.all(q == 0):
            return stats.lognorm(sigma, scale=np.exp(mu))
        return stats.gengamma(1 / q**2, q / sigma, scale=np.exp(mu + sigma * np.log(q**2) / q))

    def starts(self, points: Points, known: Params) -> list[Params]:
        # q·W has mean ψ(a) − log a and variance ψ′(a), where a = 1 / q².
        mean, sd = points.logs.moments
        guess = -np.clip(points.logs.skewness, -3, 3)
        qs = np.array([known["q"]] if "q" in known else [guess, -2.5, -0.8, 0.8, 2.5])
        qs = np.where(np.abs(qs) < 0.01, 0.01, qs)
        shapes = 1 / qs**2
        sigmas = sd * np.abs(qs) / np.sqrt(special.zeta(2, shapes))
        mus = mean - sigmas * (special.digamma(shapes) - np.log(shapes)) / qs
        return each({"mu": mus, "sigma": sigmas, "q": qs})
