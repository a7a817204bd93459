"""Models made from other models. They nest, and their bases' slots keep their names."""

import math
from typing import Any

from yudo._families.family import Family, Role
from yudo._families.wrappers import shifted, truncated, zero_inflated
from yudo._families.wrappers.wrapper import Wrapper
from yudo._models.model import Model, Slot, public_name


class _Wrapping(Model):
    _family: Wrapper

    def _wrap(self, kind: type[Wrapper], model: Model, *own: Slot) -> None:
        base = self._base_family(model)
        family = kind(base)
        if repeated := set(family.own_names) & set(model._slots):
            raise ValueError(f"{kind.__name__} cannot wrap {base.name}, which already has {repeated.pop()}.")
        self._fill(family, **model._slots, **dict(zip(family.own_names, own, strict=True)))

    def _base_family(self, model: Model) -> Family:
        wrapper = type(self).__name__
        if not isinstance(model, Model):
            raise TypeError(f"{wrapper} takes a model, such as Weibull(), not {model!r}.")
        base = model._family
        if not base.built_in or hasattr(base, "labels") or any(p.ndim or p.role is Role.ANGLE for p in base.params):
            raise ValueError(f"{wrapper} needs a built-in distribution of numbers on a line, which {base.name} is not.")
        return base

    @property
    def model(self) -> Model:
        """The model inside."""
        return Model._of(self._family.base, self._family.inner(self._slots))

    def _arguments(self) -> tuple[list[Any], dict[str, Any]]:
        own = {public_name(name): self._slots[name] for name in self._family.own_names}
        return [self.model], {k: v for k, v in own.items() if not (isinstance(v, float) and math.isinf(v))}


class Truncated(_Wrapping, families=(truncated.Truncated,)):
    def __init__(self, model: Model, low: Slot = None, high: Slot = None) -> None:
        self._wrap(truncated.Truncated, model, -math.inf if low is None else low, math.inf if high is None else high)


class Shifted(_Wrapping, families=(shifted.Shifted,)):
    def __init__(self, model: Model, loc: Slot = None) -> None:
        base = self._base_family(model)
        if located := [param.name for param in base.params if param.role is Role.LOCATION and not param.known]:
            raise ValueError(f"{base.name} has a location already: use its {located[0]} in place of Shifted.")
        if loc is None and any(param.end and model._slots[param.name] is None for param in base.params):
            raise ValueError(f"{base.name} estimates where it starts already. Fix loc, or use Shifted(Lomax()).")
        self._wrap(shifted.Shifted, model, loc)


class ZeroInflated(_Wrapping, families=(zero_inflated.ZeroInflated,)):
    def __init__(self, model: Model, p_zero: Slot = None) -> None:
        self._wrap(zero_inflated.ZeroInflated, model, p_zero)
