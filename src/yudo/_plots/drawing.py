"""From panels to a figure."""

import functools
import importlib.util
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager, pyplot, rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from yudo._plots.panels import Mark, Panel

#: Okabe and Ito's colours, which most colour-blind readers can tell apart.
_PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_OTHER_SCRIPTS = ("Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "PingFang SC", "Apple SD Gothic Neo")


def draw(title: str, panels: Sequence[Panel]) -> Figure:
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    size = (6.4, 4.4) if len(panels) == 1 else (4.2 * columns, 3.3 * rows + 0.3)
    figure = pyplot.figure(figsize=size, layout="constrained")
    figure.suptitle(_literal(title, 45 * max(columns, 1.5)), fontweight="bold", fontsize=11)
    for place, panel in enumerate(panels):
        _panel(figure.add_subplot(rows, columns, place + 1), panel)
    if wide := [text for text in figure.findobj(Text) if max(text.get_text(), default="") > "\u2e00"]:
        for text in wide:
            text.set(fontfamily=[*rcParams["font.family"], *_wide_fonts()], fontweight="normal")
    return figure


@functools.cache
def _wide_fonts() -> list[str]:
    """Matplotlib's own font has no Japanese. Importing the font's package would change the user's settings."""
    package = importlib.util.find_spec("matplotlib_fontja")
    assert package
    font_manager.fontManager.addfont(Path(str(package.origin)).parent / "fonts" / "ipaexg.ttf")
    return ["IPAexGothic", *(name for name in _OTHER_SCRIPTS if name in font_manager.get_font_names())]


def _literal(text: str, most: float = 48) -> str:
    """Users' text on one line, with no mathematics read into it."""
    text = "".join(c if c.isprintable() else " " for c in text)
    return (text if len(text) <= most else text[: int(most) - 1] + "…").replace("$", r"\$")


def _panel(axes: Axes, panel: Panel) -> None:
    named = [(artist, mark.label) for mark in panel.marks if (artist := _mark(axes, mark)) is not None and mark.label]
    axes.set(xlabel=_literal(panel.x), ylabel=_literal(panel.y), **panel.settings)
    axes.set_title(_literal(panel.title, 52), fontsize=10)
    axes.spines[["top", "right"]].set_visible(False)
    for axis, ticks in ((axes.xaxis, panel.x_ticks), (axes.yaxis, panel.y_ticks)):
        low, high = axis.get_view_interval()
        if ticks:
            is_crowded = axis is axes.xaxis and sum(map(len, ticks[1])) > 30
            slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
            axis.set_ticks(ticks[0], [_literal(label, 26) for label in ticks[1]], fontsize=8, **slant)
        elif axis.get_scale() == "log" and high < 300 * low:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)) if high > 5 * low else ticker.MaxNLocator(5))
            axis.set(
                major_formatter=ticker.FuncFormatter(lambda x, _: f"{x:g}"), minor_formatter=ticker.NullFormatter()
            )
        elif axis.get_scale() == "linear":
            axis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]))
            if high - low < 1e-6 * abs(high):
                axis.set_major_formatter(ticker.FuncFormatter(lambda x, _, low=low: f"{x - float(f'{low:.6g}'):.6g}"))
                axis.set_label_text(f"{axis.get_label_text()} − {low:.6g}")
            else:
                axis.set_major_formatter(ticker.ScalarFormatter(useOffset=False))
    if named:
        axes.legend(
            [artist for artist, _ in named], [_literal(label, 34) for _, label in named], fontsize=8, frameon=False
        )


def _mark(axes: Axes, mark: Mark) -> Any:
    is_data = mark.colour is None
    colour = "#555555" if mark.colour is None else _PALETTE[mark.colour % len(_PALETTE)]
    match mark.shape:
        case "bars":
            return axes.stairs(mark.y, mark.x, fill=True, color=colour, alpha=0.3, linewidth=0)
        case "band":
            return axes.fill_between(mark.x, mark.y[0], mark.y[1], color=colour, alpha=0.18, linewidth=0)
        case "dots":
            size, alpha = (4.0, 0.8) if np.size(mark.x) < 400 else (2.5, 0.5)
            return axes.plot(mark.x, mark.y, "o", color=colour, markersize=size, alpha=alpha, markeredgewidth=0)[0]
        case "rule":
            rule = axes.axhline if mark.x is None else axes.axvline
            return rule(mark.y if mark.x is None else mark.x, color=colour, linestyle=":", linewidth=1.1)
        case "image":
            axes.set_axis_off()
            return axes.imshow(mark.y, cmap="gray", vmin=0, vmax=1, interpolation="nearest")
    style, steps = "--" if mark.shape == "dashes" else "-", "steps-post" if mark.shape == "steps" else "default"
    return axes.plot(mark.x, mark.y, style, drawstyle=steps, color=colour, linewidth=1.1 if is_data else 1.7)[0]
