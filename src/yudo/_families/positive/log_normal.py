from typing import Any

import numpy as np

from yudo._families.family import Family, Param, Role
from yudo._families.real.normal import Normal
from yudo._families.support import POSITIVE
from yudo._numerics.arrays import Namespace, Numbers, Params
from yudo._numerics.links import LOG
from yudo._numerics.points import Points

_NORMAL = Normal()


class LogNormal(Family):
    """Products of many small effects: incomes, concentrations, repair times.

    log Y is normal with mean `meanlog` and standard deviation `sdlog`.
    SciPy: lognorm(sdlog, scale=exp(meanlog)). R: dlnorm(meanlog, sdlog).
    """

    params = (Param("meanlog", role=Role.LOG_LOCATION), Param("sdlog", LOG))
    support = POSITIVE
    normal_mean = "meanlog"

    def logpdf(self, xp: Namespace, y: Numbers, meanlog: Numbers, sdlog: Numbers) -> Numbers:
        log_y = xp.log(y)
        return _NORMAL.logpdf(xp, log_y, meanlog, sdlog) - log_y

    def logcdf(self, y: Numbers, meanlog: Numbers, sdlog: Numbers) -> Numbers:
        return _NORMAL.logcdf(np.log(y), meanlog, sdlog)

    def logsf(self, y: Numbers, meanlog: Numbers, sdlog: Numbers) -> Numbers:
        return _NORMAL.logsf(np.log(y), meanlog, sdlog)

    def quantile(self, q: Numbers, meanlog: Numbers, sdlog: Numbers) -> Numbers:
        return np.exp(_NORMAL.quantile(q, meanlog, sdlog))

    def expectation(self, meanlog: Numbers, sdlog: Numbers) -> Numbers:
        return np.exp(meanlog + sdlog**2 / 2)

    def variance(self, meanlog: Numbers, sdlog: Numbers) -> Numbers:
        return np.expm1(sdlog**2) * np.exp(2 * meanlog + sdlog**2)

    def to_scipy(self, stats: Any, meanlog: Numbers, sdlog: Numbers) -> Any:
        return stats.lognorm(sdlog, scale=np.exp(meanlog))

    def starts(self, points: Points, known: Params) -> list[Params]:
        return [self.closed_form(points, known)]

    def closed_form(self, points: Points, known: Params) -> Params:
        meanlog = known["meanlog"] if "meanlog" in known else points.logs.mean()
        return {"meanlog": meanlog, "sdlog": points.rms(points.logs.y - meanlog)}

    def condense(self, points: Points) -> Points | None:
        mean, sd = points.logs.moments
        return points.pair(np.exp(mean - sd), np.exp(mean + sd))
