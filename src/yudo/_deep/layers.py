"""Layers that act on whole batches. NumPy draws their first weights, which spares a compilation for each shape."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from yudo._numerics.arrays import Numbers

#: The most weights in any one layer.
_LARGEST = 2**27
_SHAPES_ONLY = ContextVar("shapes_only", default=False)


@contextmanager
def shapes_only() -> Iterator[None]:
    """Layers made meanwhile take no memory, and wait for their weights."""
    token = _SHAPES_ONLY.set(True)
    try:
        yield
    finally:
        _SHAPES_ONLY.reset(token)


class Linear(eqx.Module):
    weight: Any
    bias: Any

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1.0) -> None:
        if inputs * outputs > _LARGEST:
            raise ValueError(
                f"A layer of {inputs:,} × {outputs:,} weights is past the limit of {_LARGEST:,}. Lower hidden=."
            )
        self.weight = np.broadcast_to(np.float32(0), (inputs, outputs))
        if not _SHAPES_ONLY.get():
            self.weight = (rng.random((inputs, outputs), np.float32) - 0.5) * np.float32(gain * math.sqrt(12 / inputs))
        self.bias = np.zeros(outputs, np.float32)

    def __call__(self, x: Numbers) -> Numbers:
        return (x.reshape(-1, x.shape[-1]) @ self.weight + self.bias).reshape(*x.shape[:-1], -1)


class Conv(eqx.Module):
    """A 3 × 3 convolution of images whose channels come last."""

    patch: Linear

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator, gain: float = 1) -> None:
        self.patch = Linear(9 * inputs, outputs, rng, gain)

    def __call__(self, x: Numbers) -> Numbers:
        kernel, order = self.patch.weight.reshape(3, 3, x.shape[-1], -1), ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=order) + self.patch.bias


class Dense(eqx.Module):
    """A perceptron. Layers that keep their width are residual, and a `shortcut` makes linear maps easy."""

    layers: list[Linear]
    shortcut: Linear | None

    def __init__(self, sizes: Sequence[int], rng: np.random.Generator, *, shortcut: bool = False) -> None:
        *inner, last = itertools.pairwise(sizes)
        self.layers = [*(Linear(*pair, rng) for pair in inner), Linear(*last, rng, 0.1)]
        self.shortcut = Linear(sizes[0], sizes[-1], rng, 0.1) if shortcut else None

    def __call__(self, x: Numbers) -> Numbers:
        h = jax.nn.silu(self.layers[0](x))
        for layer in self.layers[1:-1]:
            change = jax.nn.silu(layer(h))
            h = h + change if change.shape == h.shape else change
        return self.layers[-1](h) + (self.shortcut(x) if self.shortcut else 0)


def folded(x: Numbers) -> Numbers:
    """Images of half the height and width, with each 2 × 2 patch as channels."""
    x = jnp.pad(x, ((0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)))
    n, h, w, c = x.shape
    return x.reshape(n, h // 2, 2, w // 2, 2, c).swapaxes(2, 3).reshape(n, h // 2, w // 2, 4 * c)


def unfolded(x: Numbers, height: int, width: int) -> Numbers:
    n, h, w, c = x.shape
    return x.reshape(n, h, w, 2, 2, c // 4).swapaxes(2, 3).reshape(n, 2 * h, 2 * w, c // 4)[:, :height, :width]


def pyramid(shape: Sequence[int], levels: int) -> list[tuple[int, int]]:
    """The height and width of an image, and after each of `levels` foldings."""
    return [(-(-shape[0] // 2**i), -(-shape[1] // 2**i)) for i in range(levels + 1)]


def default_widths(shape: Sequence[int]) -> list[int]:
    """The channels at each of enough foldings to bring an image down to 8 × 8."""
    levels = max(1, math.ceil(math.log2(max(shape[:2]) / 8)))
    return [min(32 * 2**i, 128) for i in range(levels)]


def planes(x: Numbers, channels: int) -> Numbers:
    """From images with several outputs for each channel, one flattened image for each output."""
    return jnp.moveaxis(x.reshape(*x.shape[:3], -1, channels), 3, 1).reshape(len(x), x.shape[3] // channels, -1)


def weight_count(module: Any) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(module) if eqx.is_inexact_array(leaf))
