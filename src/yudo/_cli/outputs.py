"""The files that a command writes beside what it prints."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from yudo._cli.fitting import Outcome
from yudo._storage.archive import write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp")


def check_targets(targets: list[str], sources: list[str]) -> None:
    """Before the work, so that none is lost to a typing error."""
    places = [Path(target).expanduser().resolve() for target in targets]
    for target, place in zip(targets, places, strict=True):
        if place.is_dir() or not place.parent.is_dir():
            raise ValueError(
                f"Cannot write {target}: {'it is a folder' if place.is_dir() else 'its folder does not exist'}."
            )
        if places.count(place) > 1 or place in (Path(source).resolve() for source in sources):
            raise ValueError(f"{target} is named twice, and would be overwritten.")


def picture(figure: "Figure", kind: str) -> bytes:
    from matplotlib import pyplot

    figure.savefig(content := io.BytesIO(), format=kind, dpi=130)
    pyplot.close(figure)
    return content.getvalue()


@dataclass(frozen=True)
class Outputs:
    plot: str | None
    report: str | None
    save: str | None
    source: str

    def __post_init__(self) -> None:
        check_targets([target for target in (self.plot, self.report, self.save) if target], [self.source])
        if self.plot and Path(self.plot).suffix.lower() not in _PICTURES:
            raise ValueError(f"--plot takes a file that ends in {', '.join(_PICTURES)}.")

    def write(self, outcome: Outcome) -> None:
        if self.save:
            outcome.best.save(self.save)
        if self.plot or self.report:
            import matplotlib

            matplotlib.use("agg")
        if self.plot:
            write_atomically(self.plot, picture(outcome.result.plot(), Path(self.plot).suffix[1:].lower()))
        if self.report:
            from yudo._cli.page import page

            write_atomically(self.report, page(outcome, self.source).encode(errors="backslashreplace"))
