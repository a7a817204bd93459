"""The result of a hypothesis test, and p-values by simulation."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from yudo._errors import FitError
from yudo._numerics.arrays import Array
from yudo._results.report import Report, Reported, figure

#: Once this many simulated statistics have reached the observed one, its p-value is plainly not small.
_ENOUGH_EXCEEDANCES = 50


@dataclass(frozen=True, repr=False)
class Test(Reported):
    name: str
    statistic: float
    pvalue: float
    #: How the p-value was found.
    method: str
    df: int | None = None

    def _report(self) -> Report:
        degrees = "" if self.df is None else f" on {self.df} df"
        title = f"{self.name}: statistic {figure(self.statistic)}{degrees}, p = {self.pvalue:.3g} ({self.method})"
        return Report(title, [], [])


def simulated_pvalues(observed: Array, simulate: Callable[[], Array], replicates: int) -> tuple[Array, str]:
    """p-values of statistics that `simulate` draws under the null, stopping early by Besag and Clifford's rule."""
    if replicates < 1:
        raise ValueError(f"replicates must be at least 1, not {replicates!r}.")
    exceedances, done = np.zeros(len(observed)), 0
    for _ in range(3 * replicates):
        try:
            exceedances += simulate() >= observed - 1e-7 * (1 + np.abs(observed))
        except FitError:
            # The observed data have a maximum, so only samples that have one are comparable.
            continue
        done += 1
        if done == replicates or exceedances.min() >= _ENOUGH_EXCEEDANCES:
            pvalues = (exceedances + 1) / (done + 1) if done == replicates else exceedances / done
            return pvalues, f"parametric bootstrap, {done:,} replicates"
    raise FitError("Most samples simulated from the fit have no maximum of their own, so no p-value can be given.")
