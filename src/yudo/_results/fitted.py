"""From estimates to distributions: one for all rows, one for each fitted row, or one for each new row."""

import numpy as np

from yudo._data.chunks import Chunk
from yudo._data.rows import Rows
from yudo._inference.search import Maximum
from yudo._models.binding import given_values
from yudo._models.likelihood import Likelihood
from yudo._models.model import Model
from yudo._numerics.arrays import NUMPY, Params


def _in_user_units(face: Likelihood, values: Params) -> Params:
    return {p.name: values[p.name] + face.offset_of(p) for p in face.family.params if p.name in values}


def for_new_rows(
    model: Model, face: Likelihood, estimates: Params, rows: Rows | None, *, on_link_scale: bool = False
) -> Model:
    """The distribution that `estimates` on a face of `model` give. `rows` may be None if nothing varies by row."""
    values = _in_user_units(face, face.fixed)
    per_row = given_values(model, rows)[1] if rows and face.per_row else {}
    for param in face.family.params:
        name = param.name
        if name in face.per_row:
            values[name] = per_row[str(face.original_name(name))]
        elif predictor := face.predictors.get(name):
            assert rows is not None
            table = np.array([estimates[f"{name}.{term}"] for term in predictor.names])
            linked = predictor.predict(rows, table.reshape(len(table), -1))
            linked = linked.reshape(-1, *table.shape[1:])
            values[name] = linked if on_link_scale else param.link.forward(NUMPY, linked)
        elif name not in values:
            values[name] = estimates[name]
    return Model._of(face.family, {param.name: values[param.name] for param in face.family.params})


def block_values(maximum: Maximum, face: Likelihood, block: Chunk) -> Params:
    """All parameters for a block of the best face's rows, measured like those rows from the origin."""
    best = maximum.best
    if best.objective is None or best.climb is None:
        free = {param.name: best.estimates[param.name] - face.offset_of(param) for param in face.free}
    else:
        free = face.family.canonical(best.objective.row_values(best.climb.theta, block))
    return face.known(block) | free


def best_face(maximum: Maximum) -> Likelihood:
    """The face that holds the maximum, on the user's own rows."""
    return maximum.likelihood.following(maximum.best.face.path)


def for_fitted_rows(maximum: Maximum) -> Model:
    face = best_face(maximum)
    values = block_values(maximum, face, face.sample.first[:1])
    for name in face.sample.first.columns:
        values[name] = face.sample.in_row_order(lambda block, name=name: block_values(maximum, face, block)[name])  # type: ignore[misc]
    return Model._of(face.family, _in_user_units(face, values))


def of_rows(distribution: Model, rows: np.ndarray | int) -> Model:
    """Some of an array of distributions."""
    family, values = distribution._family, distribution._slots
    varies = {param.name for param in family.params if np.ndim(values[param.name]) > param.ndim}
    return Model._of(family, {name: value[rows] if name in varies else value for name, value in values.items()})
