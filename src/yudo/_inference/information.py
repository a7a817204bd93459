"""The covariance of the estimates: from the information, or by the sandwich for a model in doubt."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from yudo._data.chunks import Chunk
from yudo._errors import FitError
from yudo._families.family import Uncertainty
from yudo._inference.search import Maximum
from yudo._models.likelihood import Likelihood
from yudo._models.objective import Objective
from yudo._models.objectives import objective_for
from yudo._models.starts import starting_points
from yudo._numerics.arrays import Array, Params
from yudo._numerics.expansion import Expansion
from yudo._numerics.lazy import cached_property
from yudo._numerics.quadrature import probability_rule


@dataclass(frozen=True)
class Covariance:
    #: The standard errors of those estimates that have one, by the user's names, in the order of `matrix`.
    stderr: Params
    matrix: Callable[[], Array]


class Information:
    """The local shape of a likelihood at its maximum, in the parameters that are regular there."""

    def __init__(self, maximum: Maximum) -> None:
        self._maximum, self._best = maximum, maximum.best

    @cached_property
    def exact(self) -> Uncertainty | None:
        """The family's own account, where it has one and the data are a plain sample."""
        face = self._best.face
        if face.sample.is_censored or face.sample.has_columns or not face.free or not face.sample.is_held:
            return None
        return face.family.uncertainty(
            face.sample.total, self._best.estimates, face.sample.chunks[0].points, face.fixed
        )

    @cached_property
    def walls(self) -> dict[str, int]:
        """The parameters of a user's function that were found to be an end of its support, as in `Param.end`."""
        climb, objective = self._best.climb, self._best.objective
        if not (climb and climb.walls and objective):
            return {}
        return {part.name: side for part in objective.coordinates.parts if (side := climb.walls[part.span.start])}

    @cached_property
    def _regular_face(self) -> Likelihood:
        """The best face, with any parameter that a closed form put on an edge or an end held there."""
        face, estimates = self._best.face, self._best.estimates
        if self._best.objective is not None and not self.walls:
            return face
        held = {
            name: estimates[name] - face.offset_of(param)
            for name, param in face.constants.items()
            if param.end or name in self.walls or estimates[name] in param.edges
        }
        return face.fixing(held) if held else face

    @cached_property
    def local(self) -> tuple[Objective, Array, Expansion] | None:
        """The objective, θ at the maximum and the expansion there; None if no parameter is regular."""
        face, climb, objective = self._regular_face, self._best.climb, self._best.objective
        if not face.free or self._best.is_redundant:
            return None
        if objective is None or climb is None or self.walls:
            coordinates, thetas = starting_points((face.reduced.sketch or (face.reduced,))[0])
            objective = objective_for(face.reduced, coordinates)
            theta, here = coordinates.placed(thetas[0], self._best.estimates), None
            if not np.isfinite(theta).all():
                raise FitError("This needs an interior maximum, but some of the estimates lie on the boundary.")
        else:
            theta, here = climb.theta, climb.expansion
        if face.is_kinked or (climb and climb.walls and not self.walls):
            return objective, theta, self._outer_product(objective, theta)
        # The climb's last expansion lies one step short of the maximum, which a small sample can notice.
        if here is None or here.value == -np.inf or _is_stale(objective, here):
            here = objective.expand(theta, here)
        for _ in range(8):
            here = here if here.is_accurate else objective.expand(theta, here)
        return objective, theta, here

    def _outer_product(self, objective: Objective, theta: Array) -> Expansion:
        """At a kink the Hessian is zero or infinite, but the information is also the variance of the scores."""
        first, likelihood = Expansion(self._best.value, np.zeros(len(theta))), objective.likelihood
        can_simulate = likelihood.family.built_in and not likelihood.sample.is_censored
        levels, chances = (rule[1::2] for rule in probability_rule())

        def products(block: Chunk) -> tuple[Any]:
            versions = [(block, 1.0)]
            if can_simulate:
                values = likelihood.known(block) | objective.row_values(theta, block)
                ys = likelihood.family.quantile(levels[:, None], **values) + np.zeros(len(block))
                versions = [(replace(block, y=y), 2 * chance) for y, chance in zip(ys, chances, strict=True)]
            total = np.zeros((len(theta), len(theta)))
            for rows, chance in versions:
                scores = _dense(objective.scores(theta, first, rows))
                total += chance * scores.T @ (block.frequencies[:, None] * scores)
            return (total,)

        return Expansion(first.value, first.gradient, likelihood.sample.fold(products, 2**13)[0])

    @cached_property
    def covariance(self) -> Covariance:
        if exact := self.exact:
            return Covariance(exact.stderr, exact.covariance)
        if self.local is None:
            return Covariance({}, lambda: np.zeros((0, 0)))
        expansion = self.local[2]
        return self._of_estimates(lambda jacobian: expansion.solve(jacobian.T))

    def scores(self) -> Callable[[Chunk], Any]:
        """The function that gives the rows of `rows` their gradients."""
        assert self.local is not None
        objective, theta, expansion = self.local
        on_all_rows = objective.on(self.rows)
        return lambda block: on_all_rows.scores(theta, expansion, block)

    @cached_property
    def rows(self) -> Likelihood:
        """The regular face on the user's own rows, not condensed."""
        face = self._maximum.likelihood.following(self._best.face.path)
        return face.fixing({name: value for name, value in self._regular_face.fixed.items() if name not in face.fixed})

    def sandwich(self, clusters: Array | None) -> Covariance:
        """H⁻¹ M H⁻¹, where M sums the outer products of the scores of each row, or of each cluster of rows."""
        from scipy import sparse

        if self.local is None:
            return self.covariance
        expansion, scores, sample = self.local[2], self.scores(), self.rows.sample
        if self.rows.is_kinked:
            # If the model is wrong, so is its information: the curvature must come from the density of residuals.
            objective, theta, _ = self.local
            rounded = objective.on(objective.likelihood.smoothed(0.7 * max(sample.total, 2) ** (-1 / 3)))
            expansion = rounded.expand(theta, rounded.expand(theta))
        block_rows = self.rows.block_rows(8)
        if clusters is None:

            def products(block: Chunk) -> tuple[Any]:
                of_rows = scores(block)
                return (of_rows.T @ (sparse.diags_array(block.frequencies) @ of_rows),)

            (meat,) = sample.fold(products, block_rows, threads=False)
        else:
            count = int(clusters.max()) + 1
            sums, done = 0, 0
            for block in sample.blocks(max(block_rows, count)):
                ids = clusters[done : done + len(block)] if block.rows is None else clusters[block.rows]
                done += len(block)
                members = sparse.csr_array((block.frequencies, (ids, np.arange(len(block)))), (count, len(block)))
                sums = sums + members @ scores(block)
            meat = sums.T @ sums * (count / (count - 1))  # type: ignore[attr-defined]
        return self._of_estimates(lambda jacobian: expansion.solve(_dense(meat @ expansion.solve(jacobian.T))))

    def _of_estimates(self, times_transposed: Callable[[Array], Array]) -> Covariance:
        """Carry a covariance C of θ, given as the map from J to C Jᵀ, over to the estimates by the delta method."""
        assert self.local is not None
        objective, theta, _ = self.local
        estimates = objective.coordinates.estimates(theta)
        names: dict[str, str] = {}
        blocks = []
        for keys, span, derivatives in objective.coordinates.jacobians(theta):
            if self._best.face.original_name(keys[0]) and keys[0] not in self._best.loose:
                names |= {key: str(self._best.face.original_name(key)) for key in keys}
                blocks.append(np.pad(_dense(derivatives), ((0, 0), (span.start, len(theta) - span.stop))))
        jacobian = np.vstack(blocks) if blocks else np.zeros((0, len(theta)))
        order = {name: i for i, name in enumerate(self._maximum.estimates)}
        ranks = np.repeat([order[name] for name in names.values()], [np.size(estimates[key]) for key in names])
        jacobian, names = (
            jacobian[np.argsort(ranks, kind="stable")],
            dict(sorted(names.items(), key=lambda item: order[item[1]])),
        )
        # Dividing out each row's size keeps the squares finite in any units.
        sizes = np.abs(jacobian).max(axis=1)
        jacobian /= sizes[:, None]
        half = times_transposed(jacobian)
        errors = sizes * np.sqrt(np.einsum("ij,ji->i", jacobian, half))
        pieces = np.split(errors, np.cumsum([np.size(estimates[key]) for key in names]))
        stderr = {
            name: piece.reshape(np.shape(estimates[key]))
            for (key, name), piece in zip(names.items(), pieces, strict=False)
        }
        return Covariance(stderr, lambda: sizes[:, None] * (jacobian @ half) * sizes)


def _is_stale(objective: Objective, here: Expansion) -> bool:
    step, decrement = here.step(1.0, objective.metric)
    is_worth_a_pass = objective.likelihood.sample.is_held or np.abs(step * objective.metric).max() > 1e-4
    return bool(decrement > 1e-14 * objective.mass and is_worth_a_pass)


def _dense(matrix: Any) -> Array:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
