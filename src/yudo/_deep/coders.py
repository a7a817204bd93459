"""A VAE's convolutional encoder and decoder, and the user's own."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np

from yudo._deep.layers import Conv, Dense, folded, planes, pyramid, unfolded
from yudo._numerics.arrays import Numbers

_BRIDGE = 256


class ConvEncoder(eqx.Module):
    convs: list[Conv]
    head: Dense
    shape: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, shape: tuple[int, ...], widths: Sequence[int], outputs: int, rng: np.random.Generator) -> None:
        self.shape = shape
        self.convs = [Conv(4 * a, b, rng, 1.4) for a, b in itertools.pairwise([shape[2], *widths])]
        self.head = Dense([math.prod(pyramid(shape, len(widths))[-1]) * widths[-1], _BRIDGE, outputs], rng)

    def __call__(self, x: Numbers) -> Numbers:
        h = x.reshape(len(x), *self.shape)
        for conv in self.convs:
            h = jax.nn.silu(conv(folded(h)))
        return self.head(h.reshape(len(x), -1))


class ConvDecoder(eqx.Module):
    stem: Dense
    convs: list[Conv]
    shape: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self, shape: tuple[int, ...], widths: Sequence[int], sizes: tuple[int, int], rng: np.random.Generator
    ) -> None:
        (latent, outputs), self.shape = sizes, shape
        self.stem = Dense([latent, _BRIDGE, math.prod(pyramid(shape, len(widths))[-1]) * widths[-1]], rng)
        pairs = itertools.pairwise([outputs // math.prod(shape[:2]), *widths])
        self.convs = [Conv(b, 4 * a, rng, 1.4) for a, b in pairs]

    def __call__(self, z: Numbers) -> Numbers:
        sizes = pyramid(self.shape, len(self.convs))
        h = self.stem(z).reshape(len(z), *sizes[-1], -1)
        for conv, size in zip(self.convs[::-1], sizes[-2::-1], strict=True):
            h = unfolded(conv(jax.nn.silu(h)), *size)
        return planes(h, self.shape[2]).reshape(len(z), -1)


class RowByRow(eqx.Module):
    """A user's module for one row, applied to a batch."""

    module: Any
    shape: tuple[int, ...] = eqx.field(static=True)

    def __init__(self, module: Any, role: str, shape: tuple[int, ...], outputs: int) -> None:
        self.module, self.shape = eqx.nn.inference_mode(module), shape
        needs = f"The {role} must take an array of shape {shape} and give {outputs:,} numbers"
        try:
            found = eqx.filter_eval_shape(self, np.zeros((1, math.prod(shape)), np.float32))
        except (TypeError, ValueError, AttributeError) as error:
            raise ValueError(f"{needs}, but it fails: {error}") from error
        if found.size != outputs:
            raise ValueError(f"{needs}, but it gives {found.size:,}.")

    def __call__(self, x: Numbers) -> Numbers:
        return jax.vmap(lambda row: self.module(row.reshape(self.shape)).ravel())(x)
