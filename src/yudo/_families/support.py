"""The values that a family can produce, whatever its parameters."""

import math
from dataclasses import dataclass

import numpy as np

from yudo._numerics.arrays import Numbers


@dataclass(frozen=True)
class Support:
    description: str
    low: float = -math.inf
    high: float = math.inf
    includes_low: bool = False
    discrete: bool = False
    #: A point mass at zero beside a density.
    zero_atom: bool = False
    #: 1 where each observation is a vector.
    ndim: int = 0
    #: Vectors are parts of a whole.
    sums_to_one: bool = False

    def spans(self, y: Numbers) -> Numbers:
        """Whether each number lies between the ends."""
        above = y >= self.low if self.includes_low else y > self.low
        return above & (y <= self.high if self.discrete and self.high < math.inf else y < self.high)

    def contains(self, y: Numbers) -> Numbers:
        """Whether each observation is possible."""
        inside = self.spans(y)
        if self.discrete:
            inside = inside & (y % 1 == 0)
        if self.zero_atom:
            inside = inside | (y == 0)
        if self.ndim:
            inside = inside.all(axis=-1)
        if self.sums_to_one:
            inside = inside & (abs(y.sum(axis=-1) - 1) < 1e-6)
        return inside

    def before(self, y: Numbers) -> Numbers:
        """A value x with P(Y ≤ x) = P(Y < y)."""
        if self.discrete:
            return np.ceil(y) - 1
        return np.where(y == 0, -math.ulp(0), y) if self.zero_atom else y

    @property
    def measure(self) -> str:
        """What the likelihood is made of. Likelihoods can be compared only within one kind."""
        return "masses" if self.discrete else "densities with a mass at zero" if self.zero_atom else "densities"


REAL = Support("finite numbers")
POSITIVE = Support("positive numbers", low=0.0)
NON_NEGATIVE = Support("numbers from 0 up", low=0.0, includes_low=True)
UNIT_INTERVAL = Support("numbers strictly between 0 and 1", low=0.0, high=1.0)
COUNTS = Support("whole numbers from 0 up", low=0.0, includes_low=True, discrete=True)
