"""Scoring rows that are streamed, a part at a time."""

from typing import Any

import numpy as np

from yudo._data.columns import Table
from yudo._data.streams.passes import named
from yudo._data.streams.source import Part, as_source, response_columns
from yudo._errors import DataError
from yudo._models.binding import needed_columns
from yudo._models.model import Model
from yudo._results.saving import Saved


def streamed_scores(result: Saved, model: Model, y: Any, data: Any, **options: Any) -> Any:
    """`score` of each part, joined: in memory, or as a lazy Dask array. None if the rows are not streamed."""
    if not (streamed := as_source(y, data, None)):
        return None
    source, y, _ = streamed
    source.check(columns := list(dict.fromkeys([*response_columns(y), *needed_columns(model)])))
    # A copy without the fitted rows is what travels to the workers.
    scorer: Any = result._without_rows(model) if source.is_remote else result

    def scores(part: Part) -> Any:
        try:
            return scorer.score(y, table, **options) if len(Table(table := part.table(columns))) else np.zeros(0)
        except DataError as error:
            raise named(error, part) from None

    return source.each_row(columns, scores)
