"""The result of fitting a model with random effects."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from yudo._data.chunks import Sample
from yudo._data.rows import Rows, read_covariates
from yudo._data.streams.source import as_source
from yudo._errors import NEEDS_MEMORY, DataError
from yudo._families.family import Role
from yudo._models.binding import given_values, needed_columns
from yudo._models.coordinates import Coordinates
from yudo._models.design import Design
from yudo._models.effects import laplace
from yudo._models.effects.objective import MixedObjective
from yudo._models.effects.quadrature import REFINEMENTS
from yudo._models.effects.spreads import MixedCoordinates
from yudo._models.labels import encode
from yudo._models.model import Model, Seed, is_formula
from yudo._numerics.arrays import Array, quiet
from yudo._numerics.lazy import cached_property
from yudo._numerics.stencil import Basis
from yudo._results import fitted
from yudo._results.fit import Fit
from yudo._results.new_groups import averaged
from yudo._results.report import Report, Reported


@dataclass(frozen=True, repr=False)
class ImportanceCheck(Reported):
    """The log-likelihood at a fit's estimates, by importance sampling."""

    loglik: float
    loglik_se: float
    #: How far the fit's own figure lies above this one.
    error: float
    #: The fewest effective draws in any set of linked groups. Under 100 or so, `loglik` is likely still too low.
    effective_draws: float

    def _report(self) -> Report:
        title = f"By importance sampling the log-likelihood is {self.loglik:,.3f} ± {self.loglik_se:.3f}"
        notes = [f"The fit's figure is off by {self.error:+.3f}."]
        if self.effective_draws < 100:
            notes.append(f"Only {self.effective_draws:.0f} draws were effective, so this is nearer a lower bound.")
        return Report(title, [], [], notes)


class MixedFit(Fit):
    """`dist` and `predict` use each known group's effects, and average over the effects of a new group."""

    _kind = "mixed"
    _stored = (*Fit._stored, "_theta", "_conditional", "_steps", "_nodes")

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        objective, climb = self._maximum.best.objective, self._maximum.best.climb
        assert isinstance(objective, MixedObjective)
        assert climb is not None
        self._objective, self._coordinates, self._theta = objective, objective.coordinates, climb.theta
        self._steps, self._nodes = objective.basis.steps, objective.nodes

    @cached_property
    @quiet
    def _conditional(self) -> list[tuple[Array, Array]]:
        return self._objective.conditional_effects(self._theta)

    def _document(self) -> dict[str, Any]:
        parts = self._coordinates.parts
        unit = next((part.unit for part in parts if part.param.role is Role.LOCATION), 1.0)
        return super()._document() | {"centres": {part.name: part.centre for part in parts}, "unit": unit}

    def _restore(self, document: dict[str, Any], code: Any) -> None:
        super()._restore(document, code)
        if self._nodes not in (0, 3, *itertools.chain(*REFINEMENTS.values())):
            raise ValueError(f"it asks for {self._nodes} quadrature nodes")
        self._coordinates = MixedCoordinates(Coordinates(document["face"], document["centres"], document["unit"]))

    @property
    def effects(self) -> dict[str, dict[str, Any]]:
        """For each grouping, columns of its levels, each one's most probable effects, and their posterior sds."""
        tables: dict[str, dict[str, Any]] = {}
        for spread, (modes, sds) in zip(self._coordinates.spreads, self._conditional, strict=True):
            table = tables.setdefault(spread.effect.group, {"level": list(spread.effect.levels)})
            for i, term in enumerate(spread.effect.names):
                key = self._maximum.best.face.original_name(f"{spread.owner.name}.{term}")
                table |= {str(key): modes[:, i].copy(), f"sd({key})": sds[:, i].copy()}
        return tables

    @property
    def variance_components(self) -> dict[str, float]:
        """The variance of each random coefficient, on its link scale, under the name of its sd in `params`."""
        spreads, face = self._coordinates.spreads, self._maximum.best.face
        keys = [face.original_name(key) for s in spreads for key in list(s.estimates(self._theta))[: s.width]]
        return {str(key): self.params[str(key)] ** 2 for key in keys}

    @cached_property
    @quiet
    def dist(self) -> Model:
        return self._for(self._rows)

    def _for(self, rows: Rows, rng: np.random.Generator | None = None) -> Model:
        """Given `rng`, every group gets fresh effects."""
        best, theta = self._maximum.best, self._theta
        values = dict(fitted.for_new_rows(self.model, best.face, best.estimates, rows, on_link_scale=True)._slots)
        variances: dict[str, Any] = {}
        for spread, (modes, _) in zip(self._coordinates.spreads, self._conditional, strict=True):
            (members, levels), name, root = spread.effect.members(rows), spread.owner.name, spread.root(theta)
            columns = members.columns @ np.linalg.inv(spread.effect.whitener)
            index = {level: code for code, level in enumerate(spread.effect.levels)}
            # A label that was read as a number once and as text another time is still the same group.
            texts = {str(level): code for level, code in index.items()}
            codes = np.array([index.get(level, texts.get(str(level), -1)) for level in levels])[members.groups]
            effects = modes if rng is None else rng.normal(size=modes.shape) @ root.T
            values[name] = values[name] + np.where(codes < 0, 0.0, np.sum(columns * effects[codes], axis=1))
            if (codes < 0).any():
                variances[name] = variances.get(name, 0.0) + np.where(
                    codes < 0, np.sum((columns @ root) ** 2, axis=1), 0
                )
        return averaged(best.face, values, variances)

    def _new_rows(self, data: Any, verb: str) -> Rows | None:
        if verb != "interval" or data is None:
            return super()._new_rows(data, verb)
        # An interval is for a typical group, whose effects are zero, so the groups need not be named.
        predictors = self._maximum.likelihood.predictors.values()
        needed = [slot for slot in self.model._slots.values() if isinstance(slot, str) and not is_formula(slot)]
        return read_covariates(data, needed + [c for p in predictors for f in p.formula.factors for c in f.columns])

    def _afresh(self, rows: Rows, rng: np.random.Generator) -> Model:
        return self._for(rows, rng)

    def score(self, y: Any, data: Any = None) -> Array:
        """The log-likelihood of each group, in sorted order."""
        if as_source(y, data, None):
            raise ValueError(f"Scoring whole groups {NEEDS_MEMORY}")
        return super().score(y, data)

    def _group_names(self, data: Any) -> Array | None:
        """What `score` gives values for, where there is one grouping."""
        effects = [spread.effect for spread in self._coordinates.spreads]
        if len({effect.group for effect in effects}) > 1:
            return None
        levels = effects[0].members(read_covariates(data, needed_columns(self.model)))[1]
        return np.array([":".join(map(str, own)) if isinstance(own, tuple) else str(own) for own in levels])

    def _scores(self, rows: Rows) -> Array:
        """For each group in sorted order or, with several groupings, for each set of linked groups."""
        best, face = self._maximum.best, self._maximum.best.face
        linked = fitted.for_new_rows(self.model, face, best.estimates, rows, on_link_scale=True)._slots
        per_row = given_values(self.model, rows)[1]
        columns: dict[str, Any] = {}
        for param in face.family.params:
            if predictor := face.predictors.get(param.name):
                # With the fixed part in the offset, any θ of the same spreads serves.
                blank = np.broadcast_to(0.0, (len(predictor.names), len(rows.y)))
                members = tuple(effect.members(rows)[0] for effect in predictor.effects)
                columns[param.name] = Design(blank, None, linked[param.name] - face.offset_of(param), members)
            elif param.name in face.per_row:
                columns[param.name] = per_row[str(face.original_name(param.name))] - face.offset_of(param)
        y = encode(face.family, rows.y) - face.origin
        if rows.upper is None and not (possible := face.family.support.contains(y)).all():
            raise DataError(
                f"{face.family.name} cannot have produced {rows.where(np.argmin(possible))} of {rows.name}."
            )
        sample = Sample.of(y, None if rows.upper is None else rows.upper - face.origin, rows.weights, columns)
        return self._alone(replace(face, sample=sample)).group_values(self._theta)

    def _alone(self, face: Any) -> MixedObjective:
        objective = MixedObjective(face, self._coordinates, each_alone=True)
        objective.basis, objective.nodes = Basis(self._steps), self._nodes
        if not objective.is_exact and objective.nodes:
            objective.nodes = min((n for n in objective.refinements if n > objective.nodes), default=objective.nodes)
        return objective

    @quiet
    def check(self, samples: int = 20_000, seed: Seed = 0) -> ImportanceCheck:
        """Measure the error of Laplace's approximation, by importance sampling from it."""
        if self.loglik_kind != "laplace":
            raise ValueError(f"There is no approximation to check: this log-likelihood is {self.loglik_kind}.")
        self._maximum.likelihood.sample.require_rows()
        objective, rng = self._alone(self._maximum.best.face), np.random.default_rng(seed)
        generators = dict(zip(map(id, objective.blocks), rng.spawn(len(objective.blocks)), strict=True))

        def of_block(block: Any, mode: Any) -> tuple[float, float, float]:
            found = laplace.importance(block, mode, objective.basis, max(samples, 4), generators[id(block)])
            pairs = found.shares.reshape(-1, 2).sum(axis=1)
            return float(found.weighted), float(len(pairs) * pairs.var()), float(found.effective_draws)

        values, variances, effective = np.array(objective.at_modes(self._theta, of_block)).T
        total = float(values.sum())
        return ImportanceCheck(total, math.sqrt(variances.sum()), self.loglik - total, float(effective.min()))

    def _independent_rows(self, verb: str) -> None:
        raise ValueError(f"{verb} needs independent rows, but with random effects the rows of a group are not.")
