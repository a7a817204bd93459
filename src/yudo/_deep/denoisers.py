"""Networks that see a noisy row and its noise level: a residual perceptron for tables, and a U-Net for images."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from yudo._deep.layers import Conv, Linear, folded, planes, pyramid, unfolded, weight_count
from yudo._numerics.arrays import Numbers

_LEVEL_FEATURES = 16


def _level_features(log_sigma: Numbers) -> Numbers:
    """Overlapping steps across the noise levels, so that whatever is learnt from them is smooth."""
    return jnp.tanh(log_sigma[:, None] - np.linspace(-6.5, 2.5, _LEVEL_FEATURES, dtype=np.float32))


class _Residual(eqx.Module):
    """Adds a gated correction, which the noise level scales and shifts."""

    inner: Any
    level: Linear
    outer: Linear

    def __init__(self, inner: Any, width: int, rng: np.random.Generator) -> None:
        self.inner, self.level = inner, Linear(_LEVEL_FEATURES, 2 * width, rng, 0.3)
        self.outer = Linear(width // 2, width, rng, 0.3)

    def __call__(self, h: Numbers, level: Numbers) -> Numbers:
        scale, shift = jnp.split(self.level(level).reshape(len(h), *[1] * (h.ndim - 2), -1), 2, axis=-1)
        gate, value = jnp.split(self.inner(h) * (1 + scale) + shift, 2, axis=-1)
        return h + self.outer(jax.nn.silu(gate) * jnp.tanh(value / 4) * 4)


class DenseDenoiser(eqx.Module):
    first: Linear
    blocks: list[_Residual]
    last: Linear
    direct: Linear

    def __init__(self, size: int, inputs: int, outputs: int, widths: Sequence[int], rng: np.random.Generator) -> None:
        width = 2 * -(-max(widths) // 2)
        self.first, self.last = Linear(size * inputs, width, rng), Linear(width, size * outputs, rng, 0.0)
        self.blocks = [_Residual(Linear(width, width, rng), width, rng) for _ in widths]
        self.direct = Linear(_LEVEL_FEATURES, 2 * size * outputs, rng, 0.0)

    @property
    def work(self) -> float:
        return weight_count(self)

    def __call__(self, inputs: list[Numbers], log_sigma: Numbers) -> Numbers:
        h, level = self.first(jnp.concatenate(inputs, axis=1)), _level_features(log_sigma)
        for block in self.blocks:
            h = block(h, level)
        shape = len(h), -1, inputs[0].shape[1]
        gain, slope = (part.reshape(shape) for part in jnp.split(self.direct(level), 2, axis=1))
        return self.last(h).reshape(shape) * (1 + gain) + slope * inputs[0][:, None]


class UNet(eqx.Module):
    """It works on 2 × 2 patches and coarser, where a convolution is a large enough product to run at full speed."""

    first: Conv
    #: What is usual at each place.
    places: Any
    downs: list[Linear]
    ups: list[Linear]
    before: list[list[_Residual]]
    after: list[list[_Residual]]
    last: Conv
    shape: tuple[int, ...] = eqx.field(static=True)

    def __init__(
        self, shape: tuple[int, ...], inputs: int, outputs: int, widths: Sequence[int], rng: np.random.Generator
    ) -> None:
        widths, self.shape = [2 * -(-width // 2) for width in widths], shape
        self.first, self.last = (
            Conv(4 * inputs * shape[2], widths[0], rng),
            Conv(widths[0], 4 * outputs * shape[2], rng, 0),
        )
        self.places = np.zeros((*pyramid(shape, 1)[1], widths[0]), np.float32)
        self.downs = [Linear(4 * a, b, rng) for a, b in itertools.pairwise(widths)]
        self.ups = [Linear(b, 4 * a, rng, 0.3) for a, b in itertools.pairwise(widths)]

        def blocks() -> list[list[_Residual]]:
            return [[_Residual(Conv(w, w, rng), w, rng) for _ in range(1 if i else 2)] for i, w in enumerate(widths)]

        self.before, self.after = blocks(), blocks()

    @property
    def work(self) -> float:
        areas = map(math.prod, pyramid(self.shape, len(self.before))[1:])
        return float(sum(area * weight_count(pair) for area, *pair in zip(areas, self.before, self.after, strict=True)))

    def __call__(self, inputs: list[Numbers], log_sigma: Numbers) -> Numbers:
        images = jnp.concatenate([plane.reshape(-1, *self.shape) for plane in inputs], axis=-1)
        level = _level_features(log_sigma)

        def descend(h: Numbers, depth: int) -> Numbers:
            for block in self.before[depth]:
                h = block(h, level)
            if depth < len(self.downs):
                h = h + unfolded(self.ups[depth](descend(self.downs[depth](folded(h)), depth + 1)), *h.shape[1:3])
            for block in self.after[depth]:
                h = block(h, level)
            return h

        h = descend(self.first(folded(images)) + self.places, 0)
        return planes(unfolded(self.last(h), *self.shape[:2]), self.shape[2])
