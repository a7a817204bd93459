"""The plots of a deep model: its training, its latent space and its samples."""

import numpy as np
from matplotlib.figure import Figure

from yudo._errors import choice
from yudo._numerics.arrays import Array
from yudo._plots.drawing import draw
from yudo._plots.panels import Mark, Panel
from yudo._results.deep_fit import DeepFit, VAEFit
from yudo._results.pictures import tables
from yudo._results.ranking import model_name
from yudo._results.report import count


def plot_deep(fit: DeepFit, kind: str) -> Figure:
    choice(kind, "kind of plot", ("auto", "history", "samples", *["latent"] * isinstance(fit, VAEFit)))
    panels = [_history(fit)] if kind in ("auto", "history") else []
    if isinstance(fit, VAEFit) and (kind == "latent" or (kind == "auto" and fit._kept)):
        panels.append(_latent(fit))
    if kind in ("auto", "samples"):
        panels += _samples(fit, (6 if kind == "auto" else 9) - len(panels))
    return draw(f"{model_name(fit.model)}, {count(fit.n_obs)} observations", panels)


def _history(fit: DeepFit) -> Panel:
    steps, names = fit.curves["step"], ("training", "validation")
    marks = [Mark("line", steps, fit.curves[name], name, colour) for colour, name in enumerate(names)]
    marks.append(Mark("rule", steps[np.argmax(fit.history)], None, "kept"))
    # The first checks lie so far down that they would flatten the rest.
    later = np.array([fit.curves[name][len(steps) // 6 :] for name in names])
    margin = np.ptp(later) / 5 + 1e-3
    return Panel(
        "Training", "step", "bound, in nats a row", marks, {"ylim": (later.min() - margin, later.max() + margin)}
    )


def _data(fit: DeepFit, most: int) -> Array:
    rows = fit._rows
    return np.asarray(fit._learner.layout.coded(rows.y[tables.fair_rows(len(rows.y), rows.weights, most)]))


def _latent(fit: VAEFit) -> Panel:
    means = fit._learner.encode(_data(fit, 2000))[0]
    if means.shape[1] == 1:
        return tables.margins(means, np.random.default_rng(0).normal(size=(10**5, 1)), ["latent 0"], {}, 1)[0]
    pair = np.sort(np.argsort(-fit._latents["kl"])[:2])
    marks = [tables.dots(means[:, pair], "", 0)]
    return Panel("Rows on the two busiest latents", f"latent {pair[0]}", f"latent {pair[1]}", marks)


def _samples(fit: DeepFit, room: int) -> list[Panel]:
    layout, rng = fit._learner.layout, np.random.default_rng(0)
    options = {"method": "deterministic", "steps": 24}
    if layout.form.is_image:
        images = fit._learner.draw(36, rng, **options).reshape(6, 6, *(*layout.form.shape, 1)[:3]).astype(float)
        images = images[..., :3] if images.shape[-1] >= 3 else images[..., :1]
        images = np.pad(
            (images - images.min()) / (np.ptp(images) or 1), [(0, 0)] * 2 + [(0, 1)] * 2 + [(0, 0)], constant_values=0.5
        )
        return [Panel("Samples", "", "", [Mark("image", None, np.hstack(np.hstack(images)).squeeze())])]  # type: ignore[call-overload]
    draws = layout.rounded(fit._learner.draw(4000, rng, **options))
    data = _data(fit, tables.MOST_ROWS) if fit._kept else None
    names = [str(name) for name in layout.form.names] or [f"column {j}" for j in range(layout.size)]
    levels = layout.form.levels | {j: [f"{value:g}" for value in values] for j, values in layout.values.items()}
    real = np.flatnonzero(layout.is_real)[:2].tolist()
    panels = [tables.scatter(data, draws, names, real)] if len(real) == 2 else []
    return panels + tables.margins(data, draws, names, levels, room - len(panels))
