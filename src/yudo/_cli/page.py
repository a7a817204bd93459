"""The report: one HTML page that needs nothing else."""

import base64
import shlex
import sys
from dataclasses import replace
from importlib import metadata, resources
from pathlib import Path

import jinja2
import numpy as np

from yudo._cli.doubts import doubts
from yudo._cli.fitting import Outcome
from yudo._cli.outputs import picture
from yudo._data.columns import Labels
from yudo._data.rows import Rows
from yudo._numerics.points import Points
from yudo._results.fit import Fit
from yudo._results.predictive import Simulator
from yudo._results.ranking import Ranking
from yudo._results.report import Report, count, figure

_MOST_COLUMNS = 20


def page(outcome: Outcome, source: str) -> str:
    best, sections = outcome.best, list[tuple[str, Report, str | None]]()
    if isinstance(best, Fit):
        rows = best._kept
    else:
        rows = own.fitted if isinstance(own := best._subject.simulate, Simulator) else None
    if rows:
        sections.append(("The data", _described(rows, outcome), None))
    results = {"The ranking": outcome.result} if isinstance(outcome.result, Ranking) else {}
    for heading, result in (results | {"The best model" if results else "The estimates": best}).items():
        sections.append((heading, result._report(), base64.b64encode(picture(result.plot(), "svg")).decode()))
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(template).render(
        subject=outcome.subject,
        source="standard input" if source == "-" else Path(source).name,
        verdict=best._report().title,
        is_ranking=bool(results),
        sections=sections,
        doubts=doubts(outcome.result),
        command=shlex.join(["yudo", *sys.argv[1:]]),
        version=metadata.version("yudo"),
    )


def _described(rows: Rows, outcome: Outcome) -> Report:
    header = ["column", "least", "quartile", "median", "quartile", "greatest", "mean", "sd"]
    report = Report(
        f"{count(rows.n_given)} rows read, {count(rows.n_dropped)} left out for a missing value", header, []
    )
    if isinstance(rows.y, Labels):
        return replace(report, notes=[f"There are {len(rows.y.seen().levels):,} different labels."])
    table, weights = rows.y.reshape(len(rows.y), -1), rows.weights
    notes = ["The rows were streamed, so these figures and the plots show a fair sample of them."] * bool(rows.survey)
    if rows.upper is not None:
        table = np.where(np.isfinite(table), table, rows.upper[:, None])
        notes.append("Censored rows count here at their recorded limits, so these figures are not estimates.")
    names = outcome.columns if len(outcome.columns) == table.shape[1] else [outcome.subject]
    if len(names) < table.shape[1]:
        return replace(report, notes=[f"Each row has {table.shape[1]:,} values."])
    levels = getattr(getattr(outcome.best, "_learner", None), "layout", None)
    lines = []
    for j, name in enumerate(names[:_MOST_COLUMNS]):
        if levels and j in levels.form.levels:
            notes.append(f"{name} has {len(levels.form.levels[j]):,} different labels.")
            continue
        is_finite = np.isfinite(table[:, j])
        points = Points(table[is_finite, j].astype(float), None if weights is None else weights[is_finite])
        figures = points.low, *points.quantile([0.25, 0.5, 0.75]), points.high, *points.moments
        lines.append([name, *(figure(float(value), points.moments[1] / 10) for value in figures)])
    return replace(report, rows=lines, notes=notes)
