"""Errors of proportions. Each one's profile likelihood is binomial, so a million of them take linear time."""

import numpy as np
from scipy import special

from yudo._families.family import Uncertainty
from yudo._numerics.arrays import Array, Numbers
from yudo._numerics.quadrature import first_true

_LARGEST_COVARIANCE = 10_000


def proportion_uncertainty(p: Array, trials: float) -> Uncertainty:
    def covariance() -> Array:
        if len(p) > _LARGEST_COVARIANCE:
            raise ValueError(f"The covariance of {len(p):,} proportions is too large to build; it is (diag p − ppᵀ)/n.")
        return np.asarray((np.diag(p) - np.outer(p, p)) / trials)

    def intervals(drop: float) -> dict[str, tuple[Numbers, Numbers]]:
        distinct, places = np.unique(p, return_inverse=True)

        def is_inside(x: Array) -> Numbers:
            divergence = special.rel_entr(distinct, x) + special.xlog1py(1 - distinct, (x - distinct) / (1 - x))
            return trials * divergence <= drop

        low = first_true(is_inside, np.zeros_like(distinct), distinct)
        high = first_true(lambda x: ~is_inside(x), distinct, np.ones_like(distinct))
        return {"p": (np.where(distinct == 0, 0.0, low)[places], high[places])}

    return Uncertainty({"p": np.sqrt(p * (1 - p) / trials)}, covariance, intervals)


def softmax_derivatives(counts: Array, log_odds: Array) -> tuple[Numbers, Numbers, Numbers]:
    """Σ counts·log p for each row, with its derivatives by the log odds against the first class."""
    log_p = special.log_softmax(np.insert(np.atleast_2d(log_odds), 0, 0.0, axis=-1), axis=-1)
    p, trials = np.moveaxis(np.exp(log_p[..., 1:]), -1, 0), counts.sum(axis=1)
    batch = tuple(range(1, p.ndim - 1))
    hessian = trials * p[:, None] * (p - np.eye(len(p)).reshape(len(p), len(p), *[1] * (p.ndim - 1)))
    return np.sum(counts * log_p, axis=-1), np.expand_dims(counts[:, 1:].T, batch) - trials * p, hessian
