"""What the trainer and the results ask of a deep model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import jax
import numpy as np

from yudo._deep.layout import Layout
from yudo._numerics.arrays import Array, Numbers
from yudo._progress import tracked


class Network(eqx.Module):
    """The part that JAX runs. All its noise comes in with the batch, so it is a pure function."""

    #: What is trained. Any other field stays as it is.
    body: eqx.AbstractVar[Any]

    def bound(self, batch: Any) -> tuple[Numbers, Numbers]:
        """For each row: a quantity with the gradient to follow, and the bound less a constant."""
        raise NotImplementedError


@dataclass(frozen=True)
class Recipe:
    rows: int
    rate: float
    #: Multiplications in the forward pass of one row.
    work: float
    #: Whether to orthogonalise the steps of matrices (Muon), which pays where each weight is used many times a step.
    orthogonal: bool = False
    #: How many rows a check needs, each with its own noise, to tell better weights from worse.
    check_rows: int = 1024


class Learner:
    layout: Layout
    network: Any
    recipe: Recipe
    #: The effort of `score` by default, and the multiplications that it takes for each row.
    usual_samples: int
    scoring_work: float

    def batch(self, x: Array, rng: np.random.Generator) -> tuple[Any, Numbers]:
        """Coded rows with their noise, for `Network.bound`; and the part of each row's bound that no weight touches."""
        raise NotImplementedError

    def observed(self, x: Array, rng: np.random.Generator) -> Array:
        """The rows that training sees, where the data are only their probabilities."""
        return x

    def draw(self, n: int, rng: np.random.Generator, **options: Any) -> Array:
        raise NotImplementedError

    def weights(self) -> dict[str, Array]:
        """Every array of the network, by its path."""
        paths = jax.tree.leaves_with_path(eqx.filter(self.network, eqx.is_array))
        return {jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf) for path, leaf in paths}

    def take_weights(self, weights: dict[str, Any]) -> None:
        own = self.weights()
        for name in own.keys() | weights.keys():
            if name not in own or name not in weights or own[name].shape != np.shape(weights[name]):
                raise ValueError(f"These weights are those of another network: {name!r} does not match.")
        arrays, rest = eqx.partition(self.network, eqx.is_array)
        leaves = [jax.device_put(np.asarray(weights[name], own[name].dtype)) for name in Learner.weights(self)]
        self.network = eqx.combine(jax.tree.unflatten(jax.tree.structure(arrays), leaves), rest)


def singles(*arrays: Numbers) -> tuple[Array, ...]:
    return tuple(np.asarray(array, np.float32) for array in arrays)


def in_blocks(work: Callable[[Array], Array], x: Array, most: int, title: str) -> Array:
    """`work` on blocks of rows, padded to one of a few sizes so that little is compiled, and in bounded memory."""
    size = min(most, 8 ** int(np.ceil(np.log2(max(len(x), 1)) / 3)))
    parts = []
    for start in tracked(range(0, len(x), size), title):
        block = x[start : start + size]
        parts.append(work(block if len(block) == size else block[np.arange(size) % len(block)])[: len(block)])
    return np.concatenate(parts)
