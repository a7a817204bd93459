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


def bounds(log_ratios: Array) -> Bounds:
    """From log p(y, z) − log q(z), with draws of z from q along the last axis."""
    total = log_sum_exp(log_ratios, axis=-1)
    shares = np.exp(log_ratios - total[..., None])
    return Bounds(log_ratios.mean(axis=-1), total - np.log(log_ratios.shape[-1]), shares)
