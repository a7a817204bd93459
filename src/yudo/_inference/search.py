"""Finding the maximum of a likelihood: in its interior, or on whichever face of its edge is higher."""

import math
from dataclasses import dataclass

import numpy as np

from yudo._families.mixtures.mixture import Mixture
from yudo._inference.attempt import Attempt, attempt, closed_form, refined
from yudo._inference.effects import attempt_any
from yudo._inference.faces import choose, explore
from yudo._inference.failures import refuse_hopeless
from yudo._inference.latent import maximise_latent
from yudo._inference.mixtures.search import maximise_mixture
from yudo._inference.newton import Ending
from yudo._models.latent.model import LatentFamily
from yudo._models.likelihood import Likelihood, split_key
from yudo._models.starts import starting_points
from yudo._numerics.arrays import Params
from yudo._numerics.lazy import cached_property

METHODS = ("auto", "exact", "newton", "gradient", "em", "elbo")
#: The most free parameters without a formula that an iterative method takes on: each step costs their square.
MOST_ITERATED = 400


@dataclass(frozen=True)
class Maximum:
    #: As the user posed it.
    likelihood: Likelihood
    best: Attempt
    #: A summary of the rows that was checked to give the same maximum, on which profiles are cheap.
    stand_in: Likelihood | None = None

    @cached_property
    def estimates(self) -> Params:
        origins = {param.name: self.likelihood.offset_of(param) for param in self.likelihood.free}
        found = self.best.face.original_estimates(self.best.estimates, origins)
        order = {param.name: i for i, param in enumerate(self.likelihood.free)}
        return dict(sorted(found.items(), key=lambda item: order[split_key(item[0])[0]]))

    @cached_property
    def edges(self) -> set[str]:
        """The parameters that lie on the boundary."""
        face = self.best.face
        moved = {name for limit in face.path if limit.boundary for name in (*limit.at, *limit.derived)}
        for param in face.free:
            value = self.best.estimates.get(param.name)
            edges = (0.0,) if param.link.ndim == 1 else param.edges
            if value is not None and any(np.any(value == edge) for edge in edges):
                moved.add(face.original_name(param.name) or param.name)
        moved |= {str(face.original_name(key)) for key in self.best.edges}
        return moved | (set(self.estimates) if self.best.is_redundant else set())

    @property
    def status(self) -> str:
        return "boundary" if self.edges else "converged"


def maximise(
    likelihood: Likelihood, method: str = "auto", start: Params | None = None, seed: int | None = 0
) -> Maximum:
    refuse_hopeless(likelihood)
    if isinstance(likelihood.family, LatentFamily):
        if method not in ("auto", "elbo"):
            raise ValueError(f"A Latent model is fitted through its ELBO, not by method={method!r}.")
        return Maximum(likelihood, maximise_latent(likelihood, start, np.random.default_rng(seed)))
    if (method in ("auto", "exact") or not likelihood.free) and (exact := closed_form(likelihood)):
        return Maximum(likelihood, choose([exact]))
    if method != "exact" and isinstance(likelihood.family, Mixture):
        if start:
            starting_points(likelihood)[0].check_start(start)
        return Maximum(likelihood, maximise_mixture(likelihood, method, start, np.random.default_rng(seed)))
    if method in ("em", "elbo"):
        raise ValueError(f"method={method!r} is for latent variables in a Mixture or a Latent model. Use 'auto'.")
    if method == "exact":
        raise ValueError(f"This {likelihood.family.name} model has no closed-form maximum. Use method='auto'.")
    whole = likelihood.reduced
    sketch, is_faithful = (not whole.has_effects and whole.sketch) or (whole, False)
    if start or any(param.ndim for param in likelihood.free):
        _check_iterable(sketch, start or {})
    attempts = explore(sketch, lambda face, given, floor: attempt_any(face, method, given, floor=floor), start)
    if sketch is whole:
        return Maximum(likelihood, choose(attempts))
    if is_faithful:
        rough = choose(attempts)
        best = refined(rough, whole.following(rough.face.path), method, is_faithful=True)
        if best.is_peak:
            return Maximum(likelihood, best, sketch.standing_in(best.value - rough.value))

    guides = {found.face.key: found for found in attempts}
    margin = 20 * whole.sample.size / sketch.sample.size
    bar = max((found.value for found in attempts if found.is_peak), default=-math.inf) - margin

    def guided(face: Likelihood, given: Params | None, floor: float) -> Attempt:
        guide = guides.get(face.key)
        if guide and face.path and guide.ending is not Ending.STUCK and -math.inf < guide.value < bar:
            return Attempt(face, Ending.IMPOSSIBLE, -math.inf)
        if guide and guide.is_peak and (found := refined(guide, face, method, is_faithful=False)).is_peak:
            return found
        return attempt(face, method, given, thorough=False, floor=floor)

    return Maximum(likelihood, choose(explore(whole, guided, start)))


def _check_iterable(likelihood: Likelihood, start: Params) -> None:
    coordinates = starting_points(likelihood)[0]
    spreads = {k for slot, own in likelihood.predictors.items() for effect in own.effects for k in effect.keys(slot)}
    coordinates.check_start({key: value for key, value in start.items() if key not in spreads})
    if (size := sum(part.width for part in coordinates.parts)) > MOST_ITERATED:
        raise ValueError(
            f"Iterative methods take at most {MOST_ITERATED} parameters besides coefficients, not {size:,}."
        )
