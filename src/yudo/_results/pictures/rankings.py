"""The plot of a ranking."""

import numpy as np
from matplotlib.figure import Figure

from yudo._errors import whole
from yudo._plots.drawing import draw
from yudo._plots.panels import Mark, Panel
from yudo._results.pictures.fits import curves_of, is_one_curve
from yudo._results.ranking import Ranking, model_name

_MOST_LISTED = 12


def plot_ranking(ranking: Ranking, top: int) -> Figure:
    panels = []
    if leaders := [
        fit for fit in ranking.fits[: whole(top, "top")] if is_one_curve(fit) and fit.model._family.built_in
    ]:
        curves = curves_of(leaders)
        panels = [curves.density()] if curves.has_labels else [curves.density(), curves.cdf(), curves.qq()]
    return draw(f"Models fitted to {ranking.best._observations()}", [*panels, _standings(ranking)])


def _standings(ranking: Ranking) -> Panel:
    fits = ranking.fits[:_MOST_LISTED]
    places = -np.arange(len(fits))
    names = [model_name(fit.model) + " (bound)" * fit.is_bound for fit in fits]
    settings = {"ylim": (places[-1] - 0.5, 0.5)}
    if ranking.behind:
        gaps, errors = np.array(ranking.behind[:_MOST_LISTED]).T
        marks = [Mark("line", [g - 2 * e, g + 2 * e], [y, y]) for g, e, y in zip(gaps, errors, places, strict=True)]
        marks, unit = [*marks, Mark("dots", gaps, places, colour=0)], "nats a held-out row, ± 2 standard errors"
        return Panel("Behind the best", unit, "", marks, settings, None, (list(places), names))
    costs = np.array([getattr(fit, ranking._by) for fit in fits])
    marks = [Mark("rule", 2, None), Mark("dots", costs - costs[0], places, colour=0)]
    scale = {"xscale": "symlog", "xlim": (-0.3, 2 * np.ptp(costs))} if np.ptp(costs) > 100 else {}
    return Panel("Behind the best", "Δ" + ranking._by.upper(), "", marks, settings | scale, None, (list(places), names))
