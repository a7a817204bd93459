"""What a picture shows, as plain values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

#: Places along an axis, and their labels.
Ticks = tuple[Sequence[float], Sequence[str]]


@dataclass(frozen=True)
class Mark:
    """Bars take their edges as x, and a band a pair of curves as y. A rule has only an x, or only a y."""

    shape: Literal["line", "dashes", "steps", "dots", "bars", "band", "rule", "image"]
    x: Any
    y: Any
    label: str = ""
    #: A place in the palette. Data, which have none, are grey.
    colour: int | None = None


@dataclass(frozen=True)
class Panel:
    title: str
    x: str
    y: str
    marks: list[Mark]
    #: Keywords of `Axes.set`, such as `xscale` and `ylim`.
    settings: dict[str, Any] = field(default_factory=dict)
    x_ticks: Ticks | None = None
    y_ticks: Ticks | None = None
