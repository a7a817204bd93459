import math
from dataclasses import dataclass, replace

import numpy as np

from yudo._families.family import Family, Param, Role
from yudo._families.mixtures.blend import Blend, Quantity
from yudo._families.support import Support
from yudo._numerics.arrays import Array, Numbers, Params
from yudo._numerics.lazy import cached_property
from yudo._numerics.links import SOFTMAX
from yudo._numerics.points import Points


@dataclass(frozen=True, eq=False)
class Mixture(Blend):
    """Rows from several hidden groups: `Mixture(model, k=3)`, or `Mixture([model, model])` for different ones.

    The parameters are `weights` and `0.mean`, `1.mean`… On a table, a family of single numbers treats the columns as
    independent within a component (latent classes). For normals, `covariance` is full, diagonal, tied or spherical.
    """

    components: tuple[Family, ...]
    #: The parameters that all components have in common.
    shared: tuple[str, ...] = ()
    #: Components with the same number here were specified alike, and may change places.
    kinds: tuple[int, ...] = ()
    covariance: str = "full"

    @property
    def is_nominal(self) -> bool:  # type: ignore[override]
        return self.components[0].is_nominal

    has_own_starts = False

    @property
    def labels(self) -> tuple[object, ...] | None:
        first = self.components[0]
        return getattr(getattr(first, "base", first), "labels", None)

    def key(self, j: int, name: str) -> str:
        return name if name in self.shared else f"{j}.{name}"

    def own(self, j: int, params: Params) -> Params:
        """Those of `params` that belong to component j, by its names for them."""
        return {p.name: params[key] for p in self.components[j].params if (key := self.key(j, p.name)) in params}

    @cached_property
    def params(self) -> tuple[Param, ...]:  # type: ignore[override]
        renamed = [replace(p, name=self.key(j, p.name)) for j, part in enumerate(self.components) for p in part.params]
        ordered = sorted(dict.fromkeys(renamed), key=lambda param: param.name in self.shared)
        return (Param("weights", SOFTMAX, ndim=1), *ordered)

    @cached_property
    def support(self) -> Support:  # type: ignore[override]
        supports = [part.support for part in self.components]
        widest = min(supports, key=lambda support: (support.low, not support.includes_low))
        return replace(widest, high=max(support.high for support in supports))

    @property
    def translates(self) -> bool:  # type: ignore[override]
        return all(any(p.role is Role.LOCATION and not p.known for p in part.params) for part in self.components)

    def of_parts(self, quantity: Quantity, params: Params, *values: Numbers) -> tuple[Array, Array]:
        each = [quantity(part, self.own(j, params), *values) for j, part in enumerate(self.components)]
        weights = np.moveaxis(params["weights"], -1, 0)
        found = np.stack(np.broadcast_arrays(*each, weights[0])[:-1])
        return found, weights.reshape(len(weights), *[1] * (found.ndim - weights.ndim), *weights.shape[1:])

    def bounds(self, /, **params: Numbers) -> tuple[Numbers, Numbers]:
        ends = [part.bounds(**self.own(j, params)) for j, part in enumerate(self.components)]
        lows, highs = (np.broadcast_arrays(*side) for side in zip(*ends, strict=True))
        return np.min(lows, axis=0), np.max(highs, axis=0)

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], /, **params: Numbers) -> Numbers:
        picked = np.sum(np.cumsum(params["weights"], axis=-1)[..., :-1] < rng.random((*size, 1)), axis=-1)
        draws = None
        for j, part in enumerate(self.components):
            own, rows = self.own(j, params), picked == j
            for param in part.params:
                if np.ndim(value := own[param.name]) > param.ndim:
                    own[param.name] = np.broadcast_to(value, size + value.shape[value.ndim - param.ndim :])[rows]
            of_part = part.sample(rng, (int(rows.sum()),), **own)
            draws = np.empty(size + of_part.shape[1:]) if draws is None else draws
            draws[rows] = of_part
        return draws

    def fault(self, params: Params) -> str | None:
        if "weights" in params and params["weights"].shape[-1] != len(self.components):
            return f"weights has {params['weights'].shape[-1]} entries for {len(self.components)} components"
        return None

    def canonical(self, params: Params) -> Params:
        for j, part in enumerate(self.components):
            params = params | {self.key(j, name): v for name, v in part.canonical(self.own(j, params)).items()}
        return params

    def smoothed(self, width: float) -> Family | None:
        smoothed = [part.smoothed(width) for part in self.components]
        if not any(smoothed):
            return None
        return replace(self, components=tuple(new or old for new, old in zip(smoothed, self.components, strict=True)))

    @property
    def smoothing(self) -> float:  # type: ignore[override]
        return max(part.smoothing for part in self.components)

    def end_at(self, name: str, y: float, known: Params) -> float:
        j, _, own = name.partition(".")
        return self.components[int(j)].end_at(own, y, self.own(int(j), known)) if own else math.nan

    def starts(self, points: Points, known: Params) -> list[Params]:
        """Every component fitted to all rows. That only sets the units: EM has starts of its own."""
        start: Params = {"weights": np.full(len(self.components), 1 / len(self.components))}
        for j, part in enumerate(self.components):
            rows = part.support.contains(points.y)
            own = {name: v[rows] if np.shape(v) == rows.shape else v for name, v in self.own(j, known).items()}
            inside = Points(points.y[rows], None if points.weights is None else points.weights[rows])
            for found in part.starts(inside, own)[:1] if rows.any() else ():
                start |= {self.key(j, name): value for name, value in found.items()}
        return [start]
