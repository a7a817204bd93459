"""The settings of the deep models. Their networks are in `_deep`, which needs JAX."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, NoReturn

from yudo._errors import choice, whole
from yudo._models.model import Model

LIKELIHOODS = ("auto", "gaussian", "bernoulli", "count", "poisson", "categorical")
_WIDEST, _DEEPEST, _MOST_DRAWS = 16_384, 32, 1024


class Deep(Model):
    """What the two share. They have settings, which read back as attributes, and no slots."""

    _settings: dict[str, Any]

    def _settle(self, **given: Any) -> None:
        if (hidden := given["hidden"]) is not None:
            widths = list(hidden) if isinstance(hidden, Sequence) else [hidden]
            whole(len(widths), "The number of hidden layers", _DEEPEST)
            given["hidden"] = tuple(whole(width, "Each of hidden", _WIDEST) for width in widths)
        for name in ("epochs", "seconds"):
            if (value := given[name]) is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise ValueError(f"{name} must be a positive number, not {value!r}.")
        kinds = given["likelihood"]
        given["likelihood"] = dict(kinds) if isinstance(kinds, Mapping) else kinds
        for kind in kinds.values() if isinstance(kinds, Mapping) else [kinds]:
            choice(kind, "likelihood", LIKELIHOODS)
        choice(given["network"], "network", ("auto", "dense", "conv"))
        given["checkpoint"] = given["checkpoint"] and os.fspath(given["checkpoint"])
        self._settings, self._slots = given, {}

    def __getattr__(self, name: str) -> Any:
        settings = self.__dict__.get("_settings", {})
        return settings[name] if name in settings else super().__getattr__(name)

    @property
    def _family(self) -> NoReturn:  # type: ignore[override]
        raise ValueError(
            f"A {type(self).__name__} stands alone: it has no posterior, and cannot be wrapped, mixed or a prior. "
            "Fit it, and use the result's score and sample."
        )

    def _values(self) -> Any:
        return self._family

    def _text(self, number: Callable[[float], str]) -> str:
        def written(value: Any) -> str:
            return (
                f"<{type(value).__name__}>" if callable(value) else repr(list(value) if type(value) is tuple else value)
            )

        named = {k: v for k, v in self._settings.items() if v is not None and v != "auto" and k != "checkpoint"}
        return f"{type(self).__name__}({', '.join(f'{key}={written(value)}' for key, value in named.items())})"


class VAE(Deep):
    """A variational autoencoder, for tables and images.

    Args:
        latent: The size of z.
        hidden: The widths of the hidden layers, or the channels at each scale of a convolutional network.
        likelihood: "gaussian", "bernoulli", "count", "poisson" or "categorical", or a dict of them by column.
        epochs, seconds: Budgets. Only `epochs` repeats exactly.
        network: "dense" or "conv".
        draws: Draws of z for each row in training. 1 gives the ELBO, and more the importance-weighted bound.
        encoder, decoder: Your own Equinox modules, each for one row.
        checkpoint: A file that training writes as it goes, and resumes from.
    """

    def __init__(
        self,
        latent: int | None = None,
        *,
        hidden: int | Sequence[int] | None = None,
        likelihood: str | Mapping[Any, str] = "auto",
        epochs: float | None = None,
        seconds: float | None = None,
        network: str = "auto",
        draws: int | None = None,
        encoder: Any = None,
        decoder: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        for name, module in (("encoder", encoder), ("decoder", decoder)):
            if module is not None and not (callable(module) and latent):
                raise ValueError(f"{name} must be an Equinox module, and needs latent= with it.")
        self._settle(
            latent=None if latent is None else whole(latent, "latent", _WIDEST),
            hidden=hidden,
            likelihood=likelihood,
            epochs=epochs,
            seconds=seconds,
            network=network,
            draws=None if draws is None else whole(draws, "draws", _MOST_DRAWS),
            encoder=encoder,
            decoder=decoder,
            checkpoint=checkpoint,
        )


class Diffusion(Deep):
    """A variational diffusion model, for tables and images.

    The arguments are those of `VAE`, but `likelihood` says only whether a column is continuous ("gaussian") or not.
    """

    def __init__(
        self,
        *,
        hidden: int | Sequence[int] | None = None,
        likelihood: str | Mapping[Any, str] = "auto",
        epochs: float | None = None,
        seconds: float | None = None,
        network: str = "auto",
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self._settle(
            hidden=hidden, likelihood=likelihood, epochs=epochs, seconds=seconds, network=network, checkpoint=checkpoint
        )
