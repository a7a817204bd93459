"""The coordinates of a posterior, in pieces that each have one prior."""

import math
from dataclasses import dataclass

import numpy as np

from yudo._models.model import Model
from yudo._numerics.arrays import NUMPY, Array, Numbers
from yudo._numerics.links import IDENTITY, SOFTMAX, Link, Log, Logit

_STEP = 1e-6


@dataclass(frozen=True)
class Piece:
    """Some coordinates φ, which stand for link(centre + unit·φ)."""

    places: Array
    shape: tuple[int, ...]
    link: Link
    centre: Numbers
    unit: Numbers
    #: None for a normal prior on the coordinates themselves, of sd `spread`.
    prior: Model | None
    #: The log of the prior's mass on the values that the parameter can take.
    log_mass: float = 0.0
    spread: float = 2.5

    def _linked(self, phi: Array) -> Array:
        return np.asarray(self.centre + self.unit * phi.reshape(len(phi), *self.shape))

    def value(self, points: Array) -> Array:
        return np.asarray(self.link.forward(NUMPY, self._linked(points[:, self.places])))

    def coordinates(self, value: Numbers) -> Array:
        return np.ravel((self.link.inverse(np.asarray(value)) - self.centre) / self.unit)

    def _terms(self, phi: Array) -> Array:
        """The log prior density of φ, in one term for each coordinate where the prior is a product."""
        if self.prior is None:
            return np.asarray(-0.5 * (phi / self.spread) ** 2 - math.log(self.spread * math.sqrt(2 * math.pi)))
        linked = self._linked(phi)
        value = self.link.forward(NUMPY, linked)
        logs = self.prior._family.log_density(value, self.prior._slots).reshape(len(phi), -1)
        stretch = np.log(value if self.link is SOFTMAX else np.abs(self.unit * self.link.slope(linked)) + 0 * linked)
        stretch = stretch.reshape(len(phi), -1)
        return np.asarray(
            logs
            + (stretch if logs.shape == phi.shape and self.link is not SOFTMAX else stretch.sum(axis=1, keepdims=True))
        )

    def log_prior(self, points: Array) -> Array:
        return np.asarray(self._terms(points[:, self.places]).sum(axis=1) - self.log_mass)

    def prior_slopes(self, points: Array) -> Array:
        phi = points[:, self.places]
        is_product = self.prior is None or not self.prior._family.support.ndim
        moves = [_STEP] if is_product else _STEP * np.eye(len(self.places))
        return np.hstack([(self._terms(phi + move) - self._terms(phi - move)) / (2 * _STEP) for move in moves])

    def value_slopes(self, points: Array) -> Array:
        """For a link that acts on each coordinate alone."""
        linked = self._linked(points[:, self.places])
        return np.asarray(self.unit * self.link.slope(linked) + 0 * linked).reshape(len(points), -1)


def bounded_piece(
    name: str, places: Array, prior: Model, start: Numbers, unit: Numbers, allowed: Link, reached: tuple[float, float]
) -> tuple[Piece, Array]:
    """A piece whose link covers just the values that both the prior and the data allow, and its starting coordinates.

    `allowed` is the parameter's own link, and `reached` its range once the data have ruled values out.
    """
    family, slots = prior._family, prior._slots
    ends = (-math.inf, math.inf) if family.support.ndim else family.bounds(**slots)
    low, high = max(float(np.min(ends[0])), reached[0]), min(float(np.max(ends[1])), reached[1])
    if not low < high:
        raise ValueError(f"The prior of {name}, {prior!r}, gives no weight to any value that {name} can take here.")
    log_mass = (
        0.0 if family.support.ndim else family.log_between(np.float64(allowed.low), np.float64(allowed.high), slots)
    )
    link: Link = IDENTITY
    if math.isfinite(low) or math.isfinite(high):
        link = Logit(low, high) if math.isfinite(high - low) else Log(low) if math.isfinite(low) else Log(high, -1.0)
        middle = np.clip(family.quantile(np.array(0.5), **slots), low, high) if not family.support.ndim else np.nan
        start = np.where(link.holds(start), start, np.where(link.holds(middle), middle, link.forward(NUMPY, 0.0)))
    shape = np.shape(start)
    centre, unit = (start, unit) if link is IDENTITY else (0.0, 1.0)
    piece = Piece(places, shape, link, centre, unit, prior, float(np.sum(log_mass + np.zeros(shape))))
    return piece, piece.coordinates(start)
