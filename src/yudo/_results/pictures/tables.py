"""Rows of several values beside a model's draws of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from yudo._numerics.arrays import Array
from yudo._plots.panels import Mark, Panel
from yudo._results.pictures.curves import label_bars

MOST_ROWS = 20_000
_DOTS = 1000


def fair_rows(count: int, weights: Array | None, most: int) -> Array:
    """The places of up to `most` rows, in a random order, each as often as its weight says."""
    rng = np.random.default_rng(0)
    if weights is None:
        return rng.choice(count, min(count, most), replace=False)
    return rng.choice(count, int(min(max(count, weights.sum()), most)), p=weights / weights.sum())


def margins(
    data: Array | None, draws: Array, names: Sequence[str], levels: Mapping[int, Sequence[Any]], most: int
) -> list[Panel]:
    """A histogram of each of the first columns. Those with `levels` hold codes."""
    panels = []
    for j, name in enumerate(names[:most]):
        seen = draws[:, j] if data is None else data[:, j]
        if j in levels:
            counts = [np.bincount(x.astype(int), minlength=len(levels[j])) / len(x) for x in (seen, draws[:, j])]
            shown = np.sort(np.argsort(-counts[0])[:12])
            marks = [label_bars(counts[0][shown]), Mark("dots", range(len(shown)), counts[1][shown], "model", 0)]
            ticks = range(len(shown)), [str(levels[j][i]) for i in shown]
            panels.append(Panel("", name, "share", marks[data is None :], {"ymargin": 0.25}, ticks))
            continue
        low, high = np.quantile(seen, [0.002, 0.998], method="nearest")
        count = int(np.clip(2.5 * len(seen) ** (1 / 3), 8, 50))
        edges = np.linspace(low - (high - low or 1) / 10, high + (high - low or 1) / 10, count + 1)
        if np.all(seen % 1 == 0) and np.all(draws[:, j] % 1 == 0):
            edges = np.arange(low - 1, high + 2 + (width := np.ceil((high - low + 1) / count)), width) - 0.5
        heights = [np.histogram(x, edges)[0] / len(x) / np.diff(edges) for x in (seen, draws[:, j])]
        marks = [Mark("bars", edges, heights[0], "data"), Mark("steps", edges, np.append(heights[1], 0), "model", 0)]
        panels.append(Panel("", name, "density", marks[data is None :]))
    return panels


def dots(pairs: Array, label: str, colour: int | None) -> Mark:
    return Mark("dots", pairs[:, 0], pairs[:, 1], label, colour)


def scatter(data: Array | None, draws: Array, names: Sequence[str], pair: Sequence[int]) -> Panel:
    size = _DOTS if data is None else min(len(data), _DOTS)
    marks = [dots(draws[:size, pair], "model", 0)]
    marks += [] if data is None else [dots(data[:size, pair], "data", None)]
    return Panel("Rows, and as many draws", names[pair[0]], names[pair[1]], marks[::-1])


def clusters(data: Array, components: Array, names: Sequence[str]) -> Panel:
    """On the two columns that tell the components apart best."""
    means = np.array([data[components == j].mean(axis=0) for j in np.unique(components)])
    pair = np.sort(np.argsort(-np.nan_to_num(means.std(axis=0) / data.std(axis=0)))[:2])
    data, components = data[: 3 * _DOTS, pair], components[: 3 * _DOTS]
    marks = [dots(data[components == j], f"component {j}" * (j < 7), j) for j in np.unique(components).tolist()]
    return Panel("Each row's likeliest component", names[pair[0]], names[pair[1]], marks)
