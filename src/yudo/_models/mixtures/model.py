"""`yudo.Mixture`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from yudo._data.censored import Censored
from yudo._data.columns import as_labels, as_numbers
from yudo._data.rows import Rows, read_rows
from yudo._errors import DataError, choice
from yudo._families.discrete.bernoulli import Bernoulli
from yudo._families.discrete.categorical import Categorical
from yudo._families.family import Family
from yudo._families.mixtures import mixture
from yudo._families.mixtures.columns import Independent, Items
from yudo._families.other.multivariate_normal import MultivariateNormal
from yudo._families.real.normal import Normal
from yudo._models.labels import encode, learn_success
from yudo._models.model import Model, Slot
from yudo._numerics.arrays import Array, quiet
from yudo._numerics.special import log_sum_exp

MOST_COMPONENTS = 200
_COVARIANCES = ("full", "diagonal", "tied", "spherical")


class Mixture(Model, families=(mixture.Mixture,)):
    _family: mixture.Mixture
    #: The mixtures that a range of k stands for, in `compare`.
    _choices: tuple["Mixture", ...] = ()

    def __init__(
        self,
        model: Model | Sequence[Model],
        k: int | Sequence[int] | None = None,
        *,
        weights: Slot = None,
        covariance: str = "full",
    ) -> None:
        if isinstance(model, Model) and isinstance(k, Sequence) and len(k):
            self._choices = tuple(Mixture(model, one, weights=weights, covariance=covariance) for one in k)
            k = k[0]
        models = _listed(model, k)
        covariance = "diagonal" if covariance == "diag" else covariance
        choice(covariance, "covariance", _COVARIANCES)
        is_normal = all(isinstance(part._family, Normal | MultivariateNormal) for part in models)
        is_open = all(slot is None for part in models for slot in part._slots.values())
        if covariance != "full" and not (is_normal and is_open and len({type(part) for part in models}) == 1):
            raise ValueError("covariance= is for Normal() or MultivariateNormal() components with no slots filled.")
        texts = [repr(part) for part in models]
        shared = (models[0]._family.params[1].name,) if covariance == "tied" else ()
        family = mixture.Mixture(
            tuple(part._family for part in models), shared, tuple(map(texts.index, texts)), covariance
        )
        slots = {family.key(j, name): slot for j, part in enumerate(models) for name, slot in part._slots.items()}
        self._fill(family, weights=[1.0] if len(models) == 1 else weights, **slots)

    @property
    def components(self) -> list[Model]:
        return [Model._of(part, self._family.own(j, self._slots)) for j, part in enumerate(self._family.components)]

    @quiet
    def responsibilities(self, y: Any) -> Array:
        """For each row, the probability that it came from each component."""
        if not isinstance(y, Censored):
            return self._responsibilities(encode(self._family, y), None)
        rows = read_rows(y, None, None)
        return self._responsibilities(as_numbers(rows.y, rows.name), rows.upper)

    def _responsibilities(self, lower: Array, upper: Array | None) -> Array:
        def of_rows(part: Family, own: dict[str, Any]) -> Any:
            exact = part.log_density(lower, own)
            return exact if upper is None else np.where(lower == upper, exact, part.log_between(lower, upper, own))

        logs = self._family.joint_logs(of_rows, self._values())
        totals = log_sum_exp(logs)
        if not np.isfinite(totals).all():
            raise DataError(f"No component can have produced row {np.argmin(np.isfinite(totals))}.")
        return np.asarray(np.moveaxis(np.exp(logs - totals), 0, -1))

    def _arguments(self) -> tuple[list[Any], dict[str, Any]]:
        parts, covariance = self.components, self._family.covariance
        is_repeated = len({repr(part) for part in parts}) == 1
        is_open = any(slot is None for slot in self._slots.values())
        named = {
            "k": len(parts) if is_repeated else None,
            "weights": self._slots["weights"] if len(parts) > 1 else None,
        }
        return [parts[0] if is_repeated else parts], named | {
            "covariance": covariance if is_open and covariance != "full" else None
        }


def _listed(model: Any, k: Any) -> list[Model]:
    if isinstance(model, Model):
        if not isinstance(k, int | np.integer) or not 1 <= k <= MOST_COMPONENTS:
            raise ValueError(f"k, the number of components, must be a whole number from 1 to {MOST_COMPONENTS}.")
        model = [model] * int(k)
    if not isinstance(model, list | tuple) or not model or not all(isinstance(part, Model) for part in model):
        raise TypeError("Mixture takes a model and k, as Mixture(Normal(), k=2), or a list of models.")
    if k not in (None, len(model)) or len(model) > MOST_COMPONENTS:
        raise ValueError(f"A list of components needs no k, and may hold at most {MOST_COMPONENTS}.")
    if any(isinstance(part, Mixture) or not part._family.built_in for part in model):
        raise ValueError("The components of a Mixture must be built-in models, and not mixtures themselves.")
    if len({(part._family.support.measure, part._family.support.ndim) for part in model}) > 1:
        raise ValueError("The components must all be masses or all densities. For a mass at zero, use ZeroInflated.")
    return list(model)


def for_rows(model: Mixture, rows: Rows) -> tuple[Model, Array | None]:
    """The mixture that a table calls for, where its components are of single numbers; and codes for any labels."""
    if model._choices:
        raise ValueError("Give fit a single k. To choose among several, pass the Mixture to yudo.compare.")
    family, codes = model._family, None
    first = family.components[0]
    if rows.y.ndim == 1:
        if isinstance(first, Bernoulli | Categorical) and not any(isinstance(s, str) for s in model._slots.values()):
            raise DataError(f"One column cannot tell classes of {first.name} apart. Pass a table of several columns.")
        return model, None
    if first.support.ndim and family.covariance in ("full", "tied"):
        return model, None
    slots = {"weights": model._slots["weights"]}
    parts: list[Family] = []
    for j, given in enumerate(model.components):
        base = Normal() if isinstance(given._family, MultivariateNormal) else given._family
        if any(isinstance(slot, str) for slot in given._slots.values()):
            raise ValueError("A mixture on several columns takes no formulas or column names in its components.")
        if isinstance(base, Categorical):
            if given._slots["p"] is not None or base.labels:
                raise ValueError(
                    "Latent classes of labels learn p and the categories from the data: use Categorical()."
                )
            labels = as_labels(rows.y)
            codes = labels.codes.astype(float)
            parts.append(Items(labels.levels, tuple(tuple(np.unique(column).tolist()) for column in labels.codes.T)))
        else:
            if isinstance(base, Bernoulli) and base.labels:
                base, codes = learn_success(base, rows)
            scalars = [name for name, slot in given._slots.items() if slot is not None and np.ndim(slot) == 0]
            parts.append(Independent(base, ("sd",) if family.covariance == "spherical" else tuple(scalars)))
        slots |= {family.key(j, param.name): given._slots.get(param.name) for param in parts[-1].params}
    family = replace(family, components=tuple(parts))
    return Model._of(family, {param.name: slots[param.name] for param in family.params}), codes
