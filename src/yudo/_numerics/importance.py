"""The evidence lower bound and its importance-weighted form, from the same draws."""

from typing import NamedTuple

import numpy as np

from yudo._numerics.arrays import Array
from yudo._numerics.special import log_sum_exp


class Bounds(NamedTuple):
    #: The mean of log p(y, z) − log q(z). It lies below log p(y) by KL(q ‖ p(z | y)).
    elbo: Array
    #: The log of the mean of p(y, z) / q(z), which rises from the ELBO to log p(y) as draws are added.
    weighted: Array
    #: Each draw's share of the weight.
    shares: Array

    @property
    def effective_draws(self) -> Array:
        return np.asarray(1 / np.sum(self.shares**2, axis=-1))


def bounds(log_ratios: Array, log_weights: Array | None = None) -> Bounds:
    """From log p(y, z) − log q(z), with draws of z from q along the last axis.

    Draws that come from a quadrature rule, or from a wider r, stand for q with `log_weights` such as log q/r.
    """
    if log_weights is None:
        log_weights = np.zeros(log_ratios.shape[-1])
    weights = np.exp(log_weights)
    elbo = np.sum(np.where(weights > 1e-200, weights * log_ratios, 0.0), axis=-1) / weights.sum(axis=-1)
    logs = log_ratios + log_weights
    total = log_sum_exp(logs, axis=-1)
    return Bounds(elbo, total - np.log(log_ratios.shape[-1]), np.exp(logs - total[..., None]))
