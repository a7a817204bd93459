"""The unconstrained vector θ that a search moves, and what it means in terms of parameters and coefficients."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from yudo._errors import suggestion
from yudo._families.family import Param, Role
from yudo._models.design import Design, Predictor
from yudo._models.likelihood import Likelihood
from yudo._models.model import in_range, requirement
from yudo._numerics.arrays import NUMPY, Array, Namespace, Numbers, Params
from yudo._numerics.lazy import cached_property
from yudo._numerics.links import CHOLESKY, IDENTITY, LOG, Cholesky, Link, Log, Logit


@dataclass(frozen=True)
class Coordinate:
    """One free parameter: value = link(centre + unit·u), where u is a part of θ or a design times one."""

    param: Param
    link: Link
    span: slice
    #: The shape of u for one row.
    shape: tuple[int, ...]
    centre: Numbers
    unit: Numbers
    predictor: Predictor | None
    #: What returns a value to the user's units.
    origin: float

    @property
    def name(self) -> str:
        return self.param.name

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def linked(self, u: Numbers) -> Numbers:
        """The value on its link scale."""
        return self.centre + self.unit * u if self.param.role is Role.LOCATION else u

    def constant(self, xp: Namespace, theta: Numbers) -> Numbers:
        """The value of a parameter without a formula, for each θ along the last axis."""
        u = theta[..., self.span].reshape(*theta.shape[:-1], *self.shape) if self.shape else theta[..., self.span.start]
        return self.link.forward(xp, self.linked(u))

    def predictors(self, theta: Array, design: Design | None) -> Array:
        """u, as `width` rows that each have one number, or one for each row of the design."""
        part = theta[..., self.span].reshape(*theta.shape[:-1], self.width, -1)
        if design is None:
            return part
        u = design.times(part)
        return u if design.offset is None else u + design.offset / np.reshape(self.unit, (-1, 1))

    def linked_rows(self, u: Array) -> Numbers:
        """From u laid out as by `predictors`, with any batch axes first, to rows ahead of the value's own axes."""
        if not self.shape:
            return self.linked(u[..., 0, :])
        return self.linked(u.mT.reshape(*u.shape[:-2], u.shape[-1], *self.shape))

    def coefficients(self, theta: Array) -> Array:
        """One row for each term of the formula, in the user's units."""
        assert self.predictor is not None
        table = self.predictor.to_coefficients @ theta[self.span].reshape(self.width, -1).T * self.unit
        table[0] += self.origin
        return np.asarray(table)

    @property
    def keys(self) -> list[str]:
        return [f"{self.name}.{term}" for term in self.predictor.names] if self.predictor else [self.name]

    def jacobian(self, theta: Array) -> Any:
        """Derivatives of the flattened estimates, in the order of `keys`, by this part of θ."""
        if self.predictor is None:
            unit = np.broadcast_to(self.unit, self.shape).ravel()
            return self.link.jacobian(np.ravel(self.linked(theta[self.span].reshape(self.shape)))) * unit
        to_coefficients = self.predictor.to_coefficients
        if self.width == 1:
            return to_coefficients * float(np.ravel(self.unit)[0])
        from scipy import sparse

        by_output = sparse.kron(sparse.diags_array(np.broadcast_to(self.unit, self.width)), to_coefficients, "csr")
        jacobian = by_output[np.arange(by_output.shape[0]).reshape(self.width, -1).T.ravel()]
        return jacobian if self.predictor.is_sparse else jacobian.toarray()


class Coordinates:
    """The layout of θ. `typical` values of the parameters, and the data's `spread`, give it natural units."""

    def __init__(self, likelihood: Likelihood, typical: Params, spread: Numbers) -> None:
        self.parts: list[Coordinate] = []
        self._built_in = likelihood.family.built_in
        self.size = 0
        for param in likelihood.free:
            value, predictor = typical[param.name], likelihood.predictors.get(param.name)
            link = param.link if predictor else _searching_link(param, value, likelihood, spread)
            shape = np.shape(link.inverse(value)) if param.ndim else ()
            is_location = param.role is Role.LOCATION and link is IDENTITY
            centre = value if is_location and not predictor else 0.0
            size = math.prod(shape) * (len(predictor.names) if predictor else 1)
            span = slice(self.size, self.size + size)
            unit = spread if is_location else 1.0
            self.parts.append(
                Coordinate(param, link, span, shape, centre, unit, predictor, likelihood.offset_of(param))
            )
            self.size += size

    @cached_property
    def metric(self) -> Array:
        """How much a unit of each coordinate counts as a length. Users' real parameters may have any units."""
        metric = np.ones(self.size)
        for part in self.parts:
            if not self._built_in and part.link is IDENTITY:
                metric[part.span] = 1e-9
        return metric

    def reach(self, step: Array) -> float:
        """A bound on how far a step in θ moves any row's parameters, on their link scales."""
        lengths = np.abs(step * self.metric)
        reach = float(lengths.max())
        for part in self.parts:
            if part.predictor:
                moves, split = lengths[part.span].reshape(part.width, -1) * part.predictor.peaks, part.predictor.n_dense
                reach = max(reach, moves[:, :split].sum(axis=1).max() + moves[:, split:].max(initial=0))
        return reach

    def values(self, theta: Numbers, xp: Namespace = NUMPY) -> Params:
        """The free parameters without formulas, as the likelihood takes them."""
        return {part.name: part.constant(xp, theta) for part in self.parts if not part.predictor}

    def estimates(self, theta: Array) -> Params:
        """Parameters and coefficients, by their public names and in the user's units."""
        estimates: Params = {}
        for part in self.parts:
            if part.predictor:
                table = part.coefficients(theta)
                estimates.update(zip(part.keys, table.reshape(len(table), *part.shape), strict=True))
            else:
                estimates[part.name] = part.constant(NUMPY, theta) + part.origin
        return estimates

    def jacobians(self, theta: Array) -> Iterator[tuple[list[str], slice, Any]]:
        """Names of estimates, the part of θ that they depend on, and their derivatives by it."""
        for part in self.parts:
            yield part.keys, part.span, part.jacobian(theta)

    def placed(self, theta: Array, estimates: Params) -> Array:
        """θ with some estimates replaced: the inverse of `estimates`. Values out of range give NaN."""
        theta = theta.copy()
        for part in self.parts:
            if part.predictor is None:
                if part.name in estimates:
                    linked = part.link.inverse(np.asarray(estimates[part.name], float) - part.origin)
                    theta[part.span] = np.ravel((linked - part.centre) / part.unit)
            elif any(key in estimates for key in part.keys):
                table = part.coefficients(theta)
                for row, key in enumerate(part.keys):
                    table[row] = estimates.get(key, table[row])
                table[0] -= part.origin
                theta[part.span] = _solve(part.predictor.to_coefficients, table / part.unit).T.ravel()
        return theta

    def check_start(self, start: Params) -> None:
        params = {key: None if part.predictor else part for part in self.parts for key in part.keys}
        for key, value in start.items():
            if key not in params:
                raise ValueError(f"start= has {key!r}, which is not estimated here. {suggestion(key, params)}")
            part = params[key]
            if part and not (
                np.ndim(value) == part.param.ndim and np.all(in_range(part.param, np.asarray(value, float)))
            ):
                raise ValueError(f"start= for {key} must be {requirement(part.param)}, not {value!r}.")


def _solve(matrix: Any, vectors: Array) -> Array:
    if isinstance(matrix, np.ndarray):
        return np.linalg.solve(matrix, vectors)
    from scipy.sparse.linalg import splu

    return np.asarray(splu(matrix.tocsc()).solve(vectors))


def _searching_link(param: Param, typical: Numbers, likelihood: Likelihood, spread: Numbers) -> Link:
    """The parameter's link or, for an end of the support, one that keeps it outside the data."""
    if param.link is CHOLESKY:
        return Cholesky(np.linalg.cholesky(typical))
    if not param.end or not math.isfinite(end := likelihood.end_of(param)):
        return param.link
    if param.link is LOG and param.end < 0:
        return Logit(0.0, end)
    return Log(end, param.end * float(spread))
