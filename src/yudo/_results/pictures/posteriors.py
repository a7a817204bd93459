"""Prior, likelihood and posterior on one axis."""

import itertools
from collections.abc import Iterable

import numpy as np
from matplotlib.figure import Figure

from yudo._errors import suggestion
from yudo._models import catalog
from yudo._models.model import Model
from yudo._models.text import as_model
from yudo._numerics.arrays import Array
from yudo._plots.drawing import draw
from yudo._plots.panels import Mark, Panel
from yudo._results.fitted import of_rows
from yudo._results.posterior import ExactPosterior, Posterior, SampledPosterior

_MOST_PANELS = 9


def plot_posterior(posterior: Posterior, names: Iterable[str] | str | None) -> Figure:
    keys = list(posterior.mean) if names is None else [names] if isinstance(names, str) else list(names)
    for key in keys:
        if key not in posterior.mean:
            raise ValueError(f"There is no parameter {key!r}. {suggestion(key, posterior.mean)}")
    entries = ((key, place) for key in keys for place in np.ndindex(np.shape(posterior.mean[key])))
    panels = [_panel(posterior, *entry) for entry in itertools.islice(entries, _MOST_PANELS)]
    return draw("NOT RELIABLE: " * (not posterior.reliable) + posterior._subject.title, panels)


def _prior(posterior: Posterior, key: str, place: tuple[int, ...]) -> Model | None:
    """The prior of one entry, where its description names a distribution."""
    try:
        law = as_model(posterior.priors.get(key, "").removesuffix(" (default)"))
        law._values()
    except ValueError:
        return None
    if isinstance(law, catalog.Dirichlet):
        alpha = np.broadcast_to(law.alpha, np.shape(posterior.mean[key]))
        return catalog.Beta(alpha[place], alpha.sum() - alpha[place]) if len(alpha) > 1 else None
    return None if place else law


def _panel(posterior: Posterior, key: str, place: tuple[int, ...]) -> Panel:
    shares = np.array([0.001, 0.025, 0.975, 0.999])
    first, low, high, last = np.moveaxis(posterior._quantiles(key, shares), 0, -1)[place]
    prior, labels = _prior(posterior, key, place), posterior._subject.labels
    name = f"{key}[{labels[place[0] + ('.' in key)] if labels else ', '.join(map(str, place))}]" if place else key
    if not first < last:
        return Panel("Its value is certain", name, "", [Mark("rule", first, None, colour=0)])
    if isinstance(posterior, ExactPosterior):
        law = of_rows(posterior._margins, place[0]) if place else posterior._margins
        floor, ceiling = law.quantile([0, 1])
        reach = last - first
        x = np.linspace(max(first - reach / 2, floor), min(last + reach / 2, ceiling), 602)[1:-1]
        logs = law.logpdf(x)
    else:
        assert isinstance(posterior, SampledPosterior)
        x = np.linspace(max(first, low - (high - low)), min(last, high + (high - low)), 300)
        logs = np.log(_density(posterior._values[key][:, *place], posterior._weights, x, (high - low) / 4))
    density, inside = np.exp(logs), (low <= x) & (x <= high)
    marks = [
        Mark("band", x[inside], [0 * x[inside], density[inside]], colour=0),
        Mark("line", x, density, "posterior", 0),
    ]
    if prior is not None:
        # By Bayes' rule this is the likelihood, with the other parameters integrated out.
        ratio = np.where(np.isfinite(own := prior.logpdf(x)), logs - own, np.nan)
        likelihood = np.exp(ratio - np.nanmax(ratio)) * density.max()
        marks += [Mark("dashes", x, likelihood, "likelihood, scaled", 1), Mark("line", x, np.exp(own), "prior", 2)]
    return Panel(f"95% from {low:.4g} to {high:.4g}", name, "density", marks, {"ylim": (0, 1.4 * density.max())})


def _density(values: Array, weights: Array, x: Array, spread: float) -> Array:
    """A kernel estimate, reflected at the ends of the draws so that a density that is high at an edge stays so."""
    width = 1.2 * spread * np.sum(weights**2) ** 0.2
    counts, edges = np.histogram(values, 600, (x[0] - 3 * width, x[-1] + 3 * width), weights=weights)
    centres = (edges[1:] + edges[:-1]) / 2
    images = (centres, 2 * values.min() - centres, 2 * values.max() - centres)
    kernels = sum(np.exp(-(((x[:, None] - own) / width) ** 2) / 2) for own in images)
    return np.asarray(kernels @ counts / (width * np.sqrt(2 * np.pi)))
