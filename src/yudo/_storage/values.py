"""Models and plain values as JSON and arrays, and back. Only what is listed here can be made, so nothing is run."""

import dataclasses
import datetime
import math
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from yudo._data.chunks import Chunk, Kind, Sample, Unheld
from yudo._data.examples import Form
from yudo._families.family import Family, Limit, Param
from yudo._models.custom import CustomFamily
from yudo._models.design import Predictor
from yudo._models.effects.terms import Effect
from yudo._models.formula import parse_formula
from yudo._models.latent.model import MOST_DIMENSIONS, LatentFamily
from yudo._models.likelihood import Likelihood
from yudo._models.model import Model
from yudo._numerics import links
from yudo._numerics.arrays import Array
from yudo._numerics.points import Points

NEEDS_ROWS = "This needs the fitted rows, which a saved file does not hold. Pass them: yudo.load(path, y=…, data=…)."
DEEPEST = 100
_PLAIN = {str, int, bool, type(None)}
#: Labels that JSON lacks: how each is written, and read.
_AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, str, datetime.date.fromisoformat),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}
_RECORDS = {"points": Points, "form": Form}


def _families(root: type[Family] = Family) -> Iterator[type[Family]]:
    for kind in root.__subclasses__():
        if kind.built_in and kind.__module__.startswith("yudo."):
            yield from (kind, *_families(kind))


def fields_of(record: Any) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(record)] if dataclasses.is_dataclass(record) else []
    return {name: getattr(record, name) for name in names}


class Writer:
    """Whatever JSON lacks becomes {"$kind": content}, and arrays gather in `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def __call__(self, value: Any) -> Any:
        if type(value) in _PLAIN or (type(value) is float and math.isfinite(value)):
            return value
        if isinstance(value, list):
            return [self(item) for item in value]
        if isinstance(value, dict) and all(type(key) is str and not key.startswith("$") for key in value):
            return {key: self(item) for key, item in value.items()}
        if isinstance(value, np.generic) and not isinstance(value, float):
            return self(value.item())
        kind, content = self._tagged(value)
        return {f"${kind}": self(content)}

    def _tagged(self, value: Any) -> tuple[str, Any]:
        match value:
            case float():
                return "double" if isinstance(value, np.float64) else "float", repr(float(value))
            case tuple() | range():
                return "tuple", list(value)
            case dict():
                return "pairs", [list(pair) for pair in value.items()]
            case np.ndarray() if value.dtype.kind in "biuf":
                self.arrays[name := str(len(self.arrays))] = value
                return "array", name
            case Model():
                return "model", {"family": value._family, "slots": value._slots}
            case CustomFamily():
                params = [[p.name, _link_content(p.link), p.edges, p.ndim, p.known] for p in value.params]
                content = {"params": params, "initial": value.initial, "has_extra": bool(value.whole_term)}
                return "custom", content | {"backend": value.backend, "dim": getattr(value, "dim", None)}
            case Family():
                return "family", {"name": type(value).__name__} | fields_of(value)
            case Likelihood():
                renames = [dict(limit.keeps) for limit in value.path if limit.family is not None]
                content = {name: getattr(value, name) for name in ("family", "fixed", "per_row", "origin")}
                return "likelihood", content | {"predictors": dict(value.predictors), "renames": renames}
            case Predictor(formula=formula):
                effects = [fields_of(effect) | {"bar": formula.bars.index(effect.bar)} for effect in value.effects]
                return "predictor", {
                    "formula": formula.text,
                    "states": value.states,
                    "names": value.names,
                    "effects": effects,
                }
        for kind, record in _RECORDS.items():
            if isinstance(value, record):
                return kind, fields_of(value)
        for kind, (label, write, _) in _AS_TEXT.items():
            if isinstance(value, label):
                return kind, write(value)
        raise TypeError(f"A {type(value).__name__} cannot be saved. Labels must be text, numbers, dates or tuples.")


def _link_content(link: links.Link) -> list[Any]:
    return [type(link).__name__, *fields_of(link).values()]


def _link(name: str, *ends: float) -> links.Link:
    """The shared instance where there is one, since links are told apart by identity."""
    if name in ("Identity", "Softmax"):
        return links.IDENTITY if name == "Identity" else links.SOFTMAX
    made = {"Log": links.Log, "Logit": links.Logit}[name](*(float(np.reshape(end, ())) for end in ends))
    return links.LOG if made == links.LOG else made


def _absent(*_: Any, **__: Any) -> Any:
    raise ValueError("A saved file holds no code. Pass the model's function, or the model: yudo.load(path, function).")


class Reader:
    """`code` is what the caller gave for a model of their own: its function, or the whole model."""

    def __init__(self, arrays: dict[str, Array], code: Any = None) -> None:
        self._arrays, self._code = arrays, code
        self._families = {kind.__name__: kind for kind in _families()}

    def __call__(self, value: Any, depth: int = 0) -> Any:
        if depth > DEEPEST:
            raise ValueError(f"it is nested past the limit of {DEEPEST}")
        if isinstance(value, list):
            return [item if type(item) is str else self(item, depth + 1) for item in value]
        if not isinstance(value, dict):
            return value
        read = {key: self(item, depth + 1) for key, item in value.items()}
        kind = next(iter(read), "")
        return self._made(kind[1:], read[kind]) if kind.startswith("$") else read

    def _made(self, kind: str, content: Any) -> Any:
        makers: dict[str, Callable[[Any], Any]] = {"float": float, "double": np.float64, "tuple": tuple, "pairs": dict}
        match kind:
            case "array":
                return self._arrays[content]
            case "model":
                if set(content["slots"]) != {param.name for param in content["family"].params}:
                    raise ValueError("a model's slots are not its family's")
                return Model._of(**content)
            case "family":
                return self._families[content.pop("name")](**content)
            case "custom":
                return self._custom(**content)
            case "likelihood":
                return _likelihood(**content)
            case "predictor":
                return _predictor(**content)
        if kind in _RECORDS:
            return _RECORDS[kind](**content)
        return _AS_TEXT[kind][2](content) if kind in _AS_TEXT else makers[kind](content)

    def _custom(self, params: list[Any], initial: Any, has_extra: bool, backend: str, dim: int | None) -> Family:
        declared = tuple(Param(name, _link(*link), edges=e, ndim=n, known=k) for name, link, e, n, k in params)
        given = getattr(self._code, "_family", None)
        function = given.function if isinstance(given, CustomFamily) else self._code or _absent
        extra = (getattr(given, "whole_term", None) or _absent) if has_extra else None
        if dim is None:
            return CustomFamily(function, declared, initial, extra, backend)
        if not 1 <= dim <= MOST_DIMENSIONS:
            raise ValueError(f"its z has {dim} entries, past the limit of {MOST_DIMENSIONS}")
        return LatentFamily(function, declared, initial, extra, backend, dim=dim)


def _predictor(formula: str, states: Any, names: list[str], effects: list[dict[str, Any]]) -> Predictor:
    parsed = parse_formula(formula)
    built = tuple(Effect(**effect | {"bar": parsed.bars[effect["bar"]]}) for effect in effects)
    return Predictor(parsed, states, names, None, np.ones(len(names)), len(names), built)


def _likelihood(
    family: Family, fixed: Any, per_row: list[str], origin: float, predictors: Any, renames: list[Any]
) -> Likelihood:
    """A likelihood without its rows, which still knows what it would need of new ones."""
    blank = Sample((Chunk(Kind.EXACT, np.zeros(1), columns=dict.fromkeys([*per_row, *predictors])),), 0.0, 0.0)
    path = tuple(Limit({}, family, keeps) for keeps in renames)
    return Likelihood(family, fixed, Unheld(blank, NEEDS_ROWS), predictors, origin, path=path)
