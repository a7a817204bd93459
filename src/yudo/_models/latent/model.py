"""`yudo.Latent`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from yudo._data.chunks import Chunk, Kind
from yudo._models.custom import Custom, CustomFamily
from yudo._models.latent.gaussians import Gaussians, Proposal, best_gaussians
from yudo._models.latent.joint import DRAWS_PER_TILE, Joint
from yudo._numerics.arrays import Array, Namespace, Numbers, Params
from yudo._numerics.lazy import cached_property

MOST_DIMENSIONS = 100
#: How much a proposal's tails are stretched, where that helps.
STRETCH = 0.35


def widest_stretch(dim: int) -> float:
    """Wide enough for exponential tails, where z has so few entries that the draws are not spread too thin."""
    return max(STRETCH, 0.9 / dim)


@dataclass(frozen=True, eq=False)
class LatentFamily(CustomFamily):
    dim: int = 1
    has_own_starts = False

    @property
    def name(self) -> str:
        return "Latent"

    @cached_property
    def joint(self) -> Joint:
        return Joint(self.function)

    def proposal(self, y: Array, params: Params, samples: int) -> tuple[Proposal, Params, Chunk]:
        """Draws from the best q of new rows, the parameters that all rows share, and the rows."""
        columns = {p.name: params[p.name] for p in self.params if p.known and np.shape(params[p.name])[:1] == (len(y),)}
        shared = {name: value for name, value in params.items() if name not in columns}
        rows = Chunk(Kind.EXACT, y, columns=columns)
        q = best_gaussians(self.joint, shared, rows, Gaussians.standard(len(y), self.dim))[0]
        draws = 2 ** math.ceil(math.log2(max(samples, DRAWS_PER_TILE)))
        return Proposal(q, draws, widest_stretch(self.dim) if draws >= 1024 else STRETCH, 0), shared, rows

    def logpdf(self, xp: Namespace, y: Numbers, /, **params: Numbers) -> Numbers:
        proposal, shared, rows = self.proposal(y, params, 2048)
        return proposal.estimates(self.joint, shared, rows)[1]

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], /, **params: Numbers) -> Numbers:
        raise TypeError("A Latent model gives only its joint density, so it cannot be sampled.")


class Latent(Custom, families=(LatentFamily,)):
    """A model with a hidden z in each row: `log_joint(y, z, **params)` is log p(y, z) for one row, in `jax.numpy`.

    z has shape `(dim,)` and may take any real values. The keywords are those of `Custom`, without formulas.
    """

    def __init__(self, log_joint: Callable[..., Any], /, dim: int = 1, **params: Any) -> None:
        if not isinstance(dim, int | np.integer) or not 1 <= dim <= MOST_DIMENSIONS:
            raise ValueError(f"dim must be a whole number from 1 to {MOST_DIMENSIONS}, not {dim!r}.")
        declared, initial, slots = self._declared(log_joint, 2, params)
        if any(slots[name] for name in initial):
            raise ValueError("Latent takes no formulas. Give its function the covariates as keywords instead.")
        self._fill(LatentFamily(log_joint, declared, initial, None, "jax", dim=int(dim)), **slots)
