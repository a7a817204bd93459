"""The two objectives of a Latent model: its ELBO with every q at its best, and the importance-weighted bound."""

import math

import numpy as np

from yudo._data.chunks import Chunk
from yudo._models.coordinates import Coordinates
from yudo._models.latent.gaussians import Gaussians, Proposal, best_gaussians, matched_draws
from yudo._models.latent.model import LatentFamily
from yudo._models.likelihood import Likelihood
from yudo._models.objective import Objective, finite_or_impossible
from yudo._numerics.arrays import Array, Params
from yudo._numerics.expansion import Expansion, Secants, impossible
from yudo._numerics.threads import spans

#: A direction in which the rows hold less than this share of what rows and z together would is left undetermined.
_LEAST_OBSERVED = 1e-3


class Elbo(Objective):
    has_cheap_gradient = False

    def __init__(self, likelihood: Likelihood, coordinates: Coordinates) -> None:
        super().__init__(likelihood, coordinates)
        assert isinstance(likelihood.family, LatentFamily)
        self.joint, self.rows = likelihood.family.joint, likelihood.sample.chunks[0]
        self.dim = likelihood.family.dim
        self.differentiate = self.joint.differentiator(
            lambda theta, xp: likelihood.fixed | coordinates.values(theta, xp)
        )
        self._q, self._highest = Gaussians.standard(len(self.rows), self.dim), -math.inf
        self._secants = Secants()
        self.measured_noise = 1e-9 * self.mass

    def params(self, theta: Array) -> Params:
        return {
            name: np.asarray(value) for name, value in (self.likelihood.fixed | self.coordinates.values(theta)).items()
        }

    def best_q(self, theta: Array) -> tuple[Gaussians, float]:
        q, elbos = best_gaussians(self.joint, self.params(theta), self.rows, self._q)
        if (value := finite_or_impossible(self.rows.total(elbos))) > self._highest:
            self._q, self._highest = q, value
        return q, value

    def values(self, thetas: Array) -> Array:
        return np.array([self.best_q(theta)[1] for theta in thetas])

    def moments(self, theta: Array, q: Gaussians) -> list[Array]:
        """The gradient, the sum of the squares of the rows' scores, and the same if z were seen too."""
        noise, weights = matched_draws(q.means.shape[1])

        def of_block(span: slice) -> tuple[Array, Array, Array]:
            rows, z = self.rows[span], q[span].placed(noise)[0]
            means, squares, _ = self.differentiate(theta, rows, z, np.broadcast_to(weights, z.shape[:2]))
            return rows.frequencies @ means, _weighted_square(rows, means), squares

        return [np.sum(items, axis=0) for items in zip(*map(of_block, spans(len(self.rows), 2**13)), strict=True)]

    def expand(self, theta: Array, near: Expansion | None = None, order: int = 2) -> Expansion:
        """With each q at its best, the gradient is that of the bound with q held still."""
        q, value = self.best_q(theta)
        if value == -math.inf or not np.isfinite((moments := self.moments(theta, q))[2]).all():
            return impossible(len(theta))
        gradient, observed, complete = moments
        if near is not None:
            return self._secants.updated(theta, value, gradient)
        about_mean = observed - np.outer(gradient, gradient) / self.mass
        curvature = about_mean + 1e-2 * complete + 1e-6 * np.diag(np.diag(complete)) + 1e-100 * np.eye(len(theta))
        return self._secants.started(theta, Expansion(value, gradient, curvature))

    def undetermined(self, theta: Array) -> tuple[Array, Array]:
        """Directions of unit complete information, as columns, and which of them the rows say nothing about."""
        _, observed, complete = self.moments(theta, self.best_q(theta)[0])
        whitener = Expansion(0.0, theta, complete + 1e-10 * np.diag(np.diag(complete))).root
        shares, axes = np.linalg.eigh(whitener.T @ observed @ whitener)
        return whitener @ axes, shares < _LEAST_OBSERVED


class Weighted(Objective):
    """The draws are held fixed, which makes this a smooth function of θ with exact derivatives."""

    has_cheap_gradient = False

    def __init__(self, elbo: Elbo, proposal: Proposal, axes: Array, is_loose: Array) -> None:
        super().__init__(elbo.likelihood, elbo.coordinates)
        self._elbo, self._proposal, self._axes, self._is_loose = elbo, proposal, axes, is_loose

    def values(self, thetas: Array) -> Array:
        joint, rows = self._elbo.joint, self._elbo.rows
        logs = (self._proposal.estimates(joint, self._elbo.params(theta), rows)[1] for theta in thetas)
        return np.array([finite_or_impossible(rows.total(each)) for each in logs])

    def expand(self, theta: Array, near: Expansion | None = None, order: int = 2) -> Expansion:
        value, gradient, curvature = 0.0, np.zeros(len(theta)), np.zeros((len(theta), len(theta)))
        for rows, z, found in self._proposal.weighed(self._elbo.joint, self._elbo.params(theta), self._elbo.rows):
            if not math.isfinite(value := value + float(rows.total(found.weighted))):
                return impossible(len(theta))
            means, squares, hessian = self._elbo.differentiate(theta, rows, z, found.shares)
            gradient += rows.frequencies @ means
            curvature += _weighted_square(rows, means) - squares - hessian
        if not np.isfinite(curvature).all():
            return impossible(len(theta))
        # Along a symmetry, such as a rotation of z, slope and curvature are only noise, so θ is held still there.
        held, back = self._axes * ~self._is_loose, np.linalg.inv(self._axes)
        return Expansion(
            value, gradient @ held @ back, back.T @ (held.T @ curvature @ held + np.diag(self._is_loose)) @ back
        )


def _weighted_square(rows: Chunk, scores: Array) -> Array:
    return np.asarray((scores.T * rows.frequencies) @ scores)
