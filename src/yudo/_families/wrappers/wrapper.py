from dataclasses import dataclass, replace

from yudo._families.family import Family, Limit
from yudo._numerics.arrays import Params
from yudo._numerics.lazy import cached_property


@dataclass(frozen=True)
class Wrapper(Family):
    """A family built on another, whose parameters it passes through by name and whose limits it shares."""

    base: Family

    @property
    def name(self) -> str:
        return f"{type(self).__name__}({self.base.name})"

    @cached_property
    def limits(self) -> tuple[Limit, ...]:  # type: ignore[override]
        return tuple(self._wrapped(limit) for limit in self.base.limits)

    def _wrapped(self, limit: Limit) -> Limit:
        if limit.family is None:
            return limit
        family = replace(self, base=limit.family)
        names = zip(self.own_names, family.own_names, strict=True)
        return replace(limit, family=family, keeps={**limit.keeps, **dict(names)})

    @cached_property
    def own_names(self) -> tuple[str, ...]:
        return tuple(param.name for param in self.params[len(self.base.params) :])

    @property
    def smoothing(self) -> float:  # type: ignore[override]
        return self.base.smoothing

    def inner(self, params: Params) -> Params:
        """The parameters that belong to the base."""
        return {name: value for name, value in params.items() if name not in self.own_names}

    def many_peaks(self, known: Params) -> bool:
        return self.base.many_peaks(self.inner(known))

    def smoothed(self, width: float) -> Family | None:
        base = self.base.smoothed(width)
        return base and replace(self, base=base)

    def fault(self, params: Params) -> str | None:
        return self.base.fault(self.inner(params))

    def end_at(self, name: str, y: float, known: Params) -> float:
        return self.base.end_at(name, y, self.inner(known))

    def canonical(self, params: Params) -> Params:
        return self.base.canonical(params)
