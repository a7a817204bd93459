"""The result of fitting a `Latent` model."""

from typing import Any, NamedTuple

import numpy as np

from yudo._data.chunks import Chunk
from yudo._data.columns import as_numbers
from yudo._data.rows import Rows
from yudo._errors import DataError
from yudo._models.latent.gaussians import Proposal
from yudo._models.latent.joint import Joint
from yudo._models.latent.model import LatentFamily
from yudo._numerics.arrays import Array, Params, quiet
from yudo._results.fit import Fit
from yudo._results.streamed_scores import streamed_scores


class RowPosteriors(NamedTuple):
    """The moments of p(z | y) for each row, corrected by importance weighting."""

    mean: Array
    cov: Array

    @property
    def sd(self) -> Array:
        return np.asarray(np.sqrt(np.diagonal(self.cov, axis1=1, axis2=2)))


class LatentFit(Fit):
    _kind = "latent"

    @property
    def elbo(self) -> float:
        """The bound at the estimates, with each row's best Gaussian q. `loglik` less this is the sum of their KLs."""
        return self._maximum.best.elbo

    def _proposal(self, rows: Rows, samples: int) -> tuple[Proposal, Joint, Params, Chunk]:
        family = self._maximum.likelihood.family
        assert isinstance(family, LatentFamily)
        if rows.upper is not None:
            raise DataError("A Latent model has no tails to censor.")
        proposal, params, chunk = family.proposal(as_numbers(rows.y, rows.name), self._for(rows)._slots, samples)
        return proposal, family.joint, params, chunk

    @quiet
    def score(self, y: Any, data: Any = None, *, kind: str = "importance", samples: int = 2048) -> Array:
        """Each row's log-likelihood by importance sampling with `samples` draws or, with `kind="elbo"`, its bound."""
        if kind not in ("importance", "elbo"):
            raise ValueError(f"kind must be 'importance' or 'elbo', not {kind!r}.")
        if (streamed := streamed_scores(self, self.model, y, data, kind=kind, samples=samples)) is not None:
            return streamed  # type: ignore[no-any-return]
        rows = self._read(y, data)
        proposal, joint, params, chunk = self._proposal(rows, samples)
        return np.asarray(proposal.estimates(joint, params, chunk)[0 if kind == "elbo" else 1])

    @quiet
    def posterior(self, y: Any = None, data: Any = None, *, samples: int = 2048) -> RowPosteriors:
        """The posterior of z for each row of `y`; by default, for the fitted rows."""
        rows = self._rows if y is None else self._read(y, data)
        proposal, joint, params, chunk = self._proposal(rows, samples)
        means, covs = [], []
        for _, z, found in proposal.weighed(joint, params, chunk):
            means.append(np.einsum("nm,nmd->nd", found.shares, z))
            centred = z - means[-1][:, None]
            covs.append((centred * found.shares[..., None]).mT @ centred)
        posteriors = RowPosteriors(np.concatenate(means), np.concatenate(covs))
        if (is_lost := np.isnan(posteriors.mean).any(axis=1)).any():
            raise DataError(f"The model cannot have produced {rows.where(is_lost.argmax())}, so z has no posterior.")
        return posteriors

    def _independent_rows(self, verb: str) -> None:
        raise ValueError(f"{verb} needs each row's exact likelihood, which a Latent model does not have.")

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"elbo": self.elbo}
