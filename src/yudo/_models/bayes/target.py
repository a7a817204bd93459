"""What the inference of a posterior needs from a model."""

import numpy as np

from yudo._numerics.arrays import Array, Params


class Target:
    """The log of prior × likelihood, as a density over unconstrained coordinates. Points are rows of an array."""

    start: Array
    #: Each estimate's prior, in words.
    priors: dict[str, str]
    #: The estimates whose prior the user did not give, or gave improperly, which makes the evidence arbitrary.
    arbitrary: list[str]
    #: Roughly the number of operations that one evaluation takes.
    cost = 1.0

    def far_starts(self, count: int, rng: np.random.Generator) -> Array:
        """Places from which to look for other peaks."""
        return self.start + rng.uniform(-2, 2, (count, len(self.start)))

    def logs(self, points: Array) -> Array:
        """−∞ wherever it is not a finite number."""
        return self.logs_and_slopes(points)[0]

    def logs_and_slopes(self, points: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def unbiased_logs(self, points: Array, rng: np.random.Generator) -> Array:
        """Where `logs` is an approximation, the log of an unbiased estimate, which importance weights may use."""
        return self.logs(points)

    @property
    def is_approximate(self) -> bool:
        return False

    def values(self, points: Array) -> Params:
        """The estimates on their natural scales, with the points along the first axis."""
        raise NotImplementedError


def cleaned(logs: Array, slopes: Array) -> tuple[Array, Array]:
    is_finite = np.isfinite(logs) & np.isfinite(slopes).all(axis=1)
    return np.where(is_finite, logs, -np.inf), np.where(is_finite[:, None], slopes, 0.0)
