"""Models from text such as "gamma" or "Truncated(Weibull(shape=2), low=1)". The text is parsed, never evaluated."""

import ast
import functools
import math
import re
from typing import Any

from yudo._errors import suggestion
from yudo._models import catalog, deep, wrappers
from yudo._models.mixtures import model as mixtures
from yudo._models.model import Model

LONGEST_TEXT = 100_000
DEEPEST_NESTING = 20

MODELS: dict[str, type[Model]] = {
    name: item
    for module in (catalog, wrappers, mixtures)
    for name, item in vars(module).items()
    if isinstance(item, type) and item.__module__ == module.__name__ and not name.startswith("_")
} | {"VAE": deep.VAE, "Diffusion": deep.Diffusion}


@functools.lru_cache(maxsize=256)
def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold().replace("ised", "ized")


_BY_PLAIN_NAME = {_plain(name): model for name, model in MODELS.items()}


def as_model(model: Any) -> Model:
    """A model from itself, its class or its text."""
    if isinstance(model, type) and issubclass(model, Model):
        return model()
    if isinstance(model, Model):
        return model
    if not isinstance(model, str):
        raise TypeError(f"model must be a model such as yudo.Gamma(), or its text, not {type(model).__name__}.")
    if len(model) > LONGEST_TEXT:
        raise ValueError(f"The model's text is longer than the limit of {LONGEST_TEXT:,} characters.")
    if re.fullmatch(r"[\w\s-]*", model):
        return _call(model.strip(), [], {})
    try:
        parsed = _value(ast.parse(model.strip(), mode="eval").body, 0)
    except (SyntaxError, RecursionError, MemoryError):
        parsed = None
    if not isinstance(parsed, Model):
        raise ValueError(f"Cannot read the model {model[:200]!r}. Write it like gamma, or Weibull(shape=2).")
    return parsed


def _call(name: str, args: list[Any], keywords: dict[str, Any]) -> Model:
    if _plain(name) not in _BY_PLAIN_NAME:
        raise ValueError(f"There is no model called {name!r}. {suggestion(name, MODELS)}")
    model = _BY_PLAIN_NAME[_plain(name)]
    try:
        return model(*args, **keywords)
    except (TypeError, OverflowError) as error:
        raise ValueError(f"{error} Usage: {signature(model)}".replace(".__init__", "")) from None


def signature(model: type[Model]) -> str:
    code = model.__init__.__code__
    names = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount]
    return f"{model.__name__}({', '.join(name + '=' * (i >= code.co_argcount - 1) for i, name in enumerate(names))})"


def _value(node: ast.expr, depth: int) -> Any:
    if depth > DEEPEST_NESTING:
        raise ValueError(f"The model's text is nested more than {DEEPEST_NESTING} deep.")
    match node:
        case ast.Call(func=ast.Name(id="range"), args=[ast.Constant(int(first)), ast.Constant(int(last))]):
            return range(first, last)[:1000]
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.Name(id="inf"):
            return math.inf
        case ast.UnaryOp(op=ast.USub(), operand=operand) if type(number := _value(operand, depth + 1)) in (int, float):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item, depth + 1) for item in items]
        case ast.Dict(keys=keys, values=values) if all(isinstance(key, ast.Constant) for key in keys):
            return {
                _value(key, depth + 1): _value(item, depth + 1) for key, item in zip(keys, values, strict=True) if key
            }
        case ast.Name(id=name):
            if _plain(name) not in _BY_PLAIN_NAME:
                raise ValueError(f"{name} is not a model. If it is a column or a label, quote it: {name!r}.")
            return _call(name, [], {})
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(value=ast.Name(id="yudo"), attr=name)):
            args = [_value(arg, depth + 1) for arg in node.args]
            return _call(name, args, {str(word.arg): _value(word.value, depth + 1) for word in node.keywords})
    raise ValueError(f"A model's text holds only models, numbers, quoted text and lists, not {ast.unparse(node)!r}.")
