"""Each row's q: the Gaussian that maximises its ELBO, and importance sampling from it."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from yudo._data.chunks import Chunk
from yudo._models.latent.joint import DRAWS_PER_TILE, Joint
from yudo._numerics.arrays import Array, Params
from yudo._numerics.importance import Bounds, bounds
from yudo._numerics.special import LOG_2PI
from yudo._numerics.threads import spans


@functools.lru_cache(maxsize=8)
def _sobol(count: int, dim: int) -> Array:
    from scipy.stats import qmc

    return np.asarray(qmc.Sobol(dim, scramble=False).random(count))


@functools.cache
def matched_draws(dim: int) -> tuple[Array, Array]:
    """Fixed draws and their weights. Their first three moments are exact, so a Gaussian posterior is found exactly."""
    if dim <= 2:
        x, w = special.roots_hermitenorm(DRAWS_PER_TILE // dim)
        places = np.indices([len(x)] * dim).reshape(dim, -1).T
        return x[places], np.prod((w / w.sum())[places], axis=1)
    half = 2 ** math.ceil(math.log2(8 * dim))
    draws = special.ndtri(_sobol(2 * half, dim)[half:])
    draws = draws @ np.linalg.inv(np.linalg.cholesky(draws.T @ draws / half)).T
    return np.vstack([draws, -draws]), np.full(2 * half, 0.5 / half)


@dataclass(frozen=True)
class Gaussians:
    means: Array
    #: z = mean + root @ ε.
    roots: Array

    @classmethod
    def standard(cls, rows: int, dim: int) -> "Gaussians":
        return cls(np.zeros((rows, dim)), np.tile(0.5 * np.eye(dim), (rows, 1, 1)))

    def __getitem__(self, rows: Array | slice) -> "Gaussians":
        return Gaussians(self.means[rows], self.roots[rows])

    def placed(self, noise: Array) -> tuple[Array, Array]:
        """Draws from standard noise, and the log of the factor by which that spreads their density."""
        return self.means[:, None] + noise @ self.roots.mT, np.linalg.slogdet(self.roots)[1][:, None]


def best_gaussians(joint: Joint, params: Params, rows: Chunk, start: Gaussians) -> tuple[Gaussians, Array]:
    """Each row's q and its ELBO, by natural-gradient steps. A full step is Newton's, so there is no rate to choose."""
    means, roots, dim = start.means.copy(), start.roots.copy(), start.means.shape[1]
    (noise, weights), elbos = matched_draws(dim), np.empty(len(rows))
    log_q = -(np.sum(noise**2, axis=1) + dim * LOG_2PI) / 2

    def measured(places: Array, q: Gaussians) -> tuple[Array, Array, Array]:
        z, spread = q.placed(noise)
        logs, slopes = joint.logs(params, rows[places], z)
        slopes = slopes @ q.roots
        # By Stein's identity, the mean Hessian is the covariance of the gradient with the noise.
        bends = -(noise.T * weights) @ slopes
        is_finite = np.isfinite(bends).all(axis=(1, 2))
        elbo = np.where(is_finite, bounds(logs + spread - log_q, np.log(weights)).elbo, -np.inf)
        return elbo, np.nan_to_num(weights @ slopes), np.where(is_finite[:, None, None], bends + bends.mT, 0) / 2

    for span in spans(len(rows), 2**19 // noise.size + 1):
        active = np.arange(span.start, span.stop)
        elbos[active], slopes, bends = measured(active, Gaussians(means[active], roots[active]))
        lengths = np.ones(len(active))
        for _ in range(300):
            values, axes = np.linalg.eigh(bends)
            pull = np.einsum("nca,nc->na", axes, slopes)
            left = np.sum(pull**2 / np.maximum(np.abs(values), 1) + (values - 1) ** 2, axis=1)
            going = ((left > 1e-10) & (lengths > 1e-12)) & (elbos[active] > -np.inf)
            if not going.any():
                break
            active, slopes, bends, lengths, values, axes, pull = (
                item[going] for item in (active, slopes, bends, lengths, values, axes, pull)
            )
            precisions = np.maximum(1 + lengths[:, None] * (values - 1), 0.1)
            move = np.einsum("ncd,nda,na->nc", roots[active], axes, lengths[:, None] * pull / precisions)
            # Far from the peak, a step that shrinks q may still overshoot, so the mean's share is shortened too.
            trial = Gaussians(
                means[active] + move * np.minimum(1, 8 * lengths)[:, None],
                roots[active] @ (axes / np.sqrt(precisions)[:, None]) @ axes.mT,
            )
            elbo, new_slopes, new_bends = measured(active, trial)
            gained = elbo > elbos[active]
            better = active[gained]
            means[better], roots[better], elbos[better] = trial.means[gained], trial.roots[gained], elbo[gained]
            slopes[gained], bends[gained] = new_slopes[gained], new_bends[gained]
            is_spent = ~gained & (left[going] < 1e-7)
            lengths = np.where(gained, np.minimum(1.3 * lengths, 1), np.where(is_spent, 0, lengths / 2.5))
    return Gaussians(means, roots), elbos


@dataclass(frozen=True)
class Proposal:
    """Quasi-random draws from each row's q, shifted at random for each row so that their errors are independent."""

    q: Gaussians
    draws: int
    #: 0 for q itself. Above 0 its tails are stretched, as a posterior's often are wider than its best Gaussian's.
    stretch: float
    seed: int

    def weighed(self, joint: Joint, params: Params, rows: Chunk) -> Iterator[tuple[Chunk, Array, Bounds]]:
        """Successive blocks of rows, with their draws and the bounds that those give."""
        dim = self.q.means.shape[1]
        shifts = np.random.default_rng(self.seed).random((len(rows), 1, dim))
        for span in spans(len(rows), 2**18 // (self.draws * dim) + 1):
            x = special.ndtri(np.clip((_sobol(self.draws, dim) + shifts[span]) % 1, 1e-16, 1 - 1e-16))
            noise = np.sinh(self.stretch * x) / self.stretch if self.stretch else x
            z, spread = self.q[span].placed(noise)
            log_q = -(np.sum(noise * noise, axis=-1) + dim * LOG_2PI) / 2 - spread
            log_weights = np.sum((x * x - noise * noise) / 2 + np.log(np.cosh(self.stretch * x)), axis=-1)
            yield rows[span], z, bounds(joint.logs(params, rows[span], z)[0] - log_q, log_weights)

    def estimates(self, joint: Joint, params: Params, rows: Chunk) -> Array:
        """Each row's ELBO and importance-weighted log-likelihood, as two rows."""
        return np.hstack([[found.elbo, found.weighted] for _, _, found in self.weighed(joint, params, rows)])
