"""A VAE's likelihoods p(x | z), each for a block of columns of one kind.

A block prepares its columns in NumPy's double precision, so that single precision is enough in the network.
Its parameters come as (..., parameter, column), and 0 for all of them means the columns' own marginal law.
"""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from yudo._deep.layout import Layout
from yudo._numerics.arrays import Array, Numbers
from yudo._numerics.special import LOG_2PI

#: The narrowest spread, as a share of the column's own. It keeps the density of tied values finite.
LEAST_SPREAD = 1e-3


class Block(eqx.Module):
    #: (parameter, column); added to the network's outputs.
    offsets: Any

    def prepared(self, layout: Layout, columns: Any, x: Array) -> tuple[Array, ...]:
        """What `features` and `log_prob` need, each of shape (row, column)."""
        return (x,)

    def constant(self, layout: Layout, columns: Any, x: Array) -> Numbers:
        """The part of each row's log-likelihood that no parameter touches."""
        return 0.0

    def features(self, *prepared: Numbers) -> Numbers:
        """The encoder's inputs. Outliers are tamed."""
        return 3 * jnp.arcsinh(prepared[0] / 3)

    def log_prob(self, params: Numbers, *prepared: Numbers) -> Numbers:
        raise NotImplementedError

    def draw(self, layout: Layout, columns: Any, params: Array, rng: np.random.Generator | None) -> Array:
        """A draw of the columns or, without `rng`, their central values."""
        raise NotImplementedError


def _spread(raw: Numbers, xp: Any = jnp) -> Numbers:
    return LEAST_SPREAD + xp.exp(xp.minimum(raw, 8))


class Gaussian(Block):
    def __init__(self, sample: Array, levels: int) -> None:
        self.offsets = np.repeat(np.array([[0], [-0.7]], np.float32), sample.shape[1], axis=1)

    def prepared(self, layout: Layout, columns: Any, x: Array) -> tuple[Array, ...]:
        return (layout.standard(x, columns),)

    def constant(self, layout: Layout, columns: Any, x: Array) -> Numbers:
        return layout.log_jacobian(x, columns) - x.shape[1] * LOG_2PI / 2

    def log_prob(self, params: Numbers, *prepared: Numbers) -> Numbers:
        sd = _spread(params[..., 1, :])
        return -(((prepared[0] - params[..., 0, :]) / sd) ** 2) / 2 - jnp.log(sd)

    def draw(self, layout: Layout, columns: Any, params: Array, rng: np.random.Generator | None) -> Array:
        noise = rng.normal(size=params[:, 0].shape) if rng else 0
        return layout.natural(params[:, 0] + _spread(params[:, 1], np) * noise, columns)


class Count(Block):
    """A logistic variable rounded to whole numbers, whose tails fall on the ends of the range.

    Unlike a Poisson, it can be as narrow or as wide as the column is.
    """

    def __init__(self, sample: Array, levels: int) -> None:
        self.offsets = np.repeat(np.array([[0], [-1.2]], np.float32), sample.shape[1], axis=1)

    def prepared(self, layout: Layout, columns: Any, x: Array) -> tuple[Array, ...]:
        x = x.astype(float)
        lower, upper = layout.standard(x - 0.5, columns), layout.standard(x + 0.5, columns)
        return (lower + upper) / 2, upper - lower, x > layout.low[columns], x < layout.high[columns]

    def log_prob(self, params: Numbers, *prepared: Numbers) -> Numbers:
        (middle, width, has_floor, has_ceiling), scale = prepared, _spread(params[..., 1, :])
        middle, width = (middle - params[..., 0, :]) / scale, width / scale
        # σ(b) − σ(a) = σ(b) σ(−a) (1 − exp(a − b)), which loses nothing in a tail or a narrow cell.
        below, above = jax.nn.log_sigmoid(middle + width / 2), jax.nn.log_sigmoid(width / 2 - middle)
        return has_ceiling * below + has_floor * above + has_floor * has_ceiling * jnp.log(-jnp.expm1(-width))

    def draw(self, layout: Layout, columns: Any, params: Array, rng: np.random.Generator | None) -> Array:
        noise = rng.logistic(size=params[:, 0].shape) if rng else 0
        return layout.natural(params[:, 0] + _spread(params[:, 1], np) * noise, columns)


class Poisson(Block):
    def __init__(self, sample: Array, levels: int) -> None:
        self.offsets = np.log((sample.sum(axis=0, keepdims=True) + 0.5) / len(sample)).astype(np.float32)

    def prepared(self, layout: Layout, columns: Any, x: Array) -> tuple[Array, ...]:
        return layout.standard(x, columns), x

    def constant(self, layout: Layout, columns: Any, x: Array) -> Numbers:
        x = x.astype(float)
        return np.sum(special.xlogy(x, x) - x - special.gammaln(x + 1), axis=1)

    def log_prob(self, params: Numbers, *prepared: Numbers) -> Numbers:
        # Measured from the saturated model, so that large counts cancel before they are rounded.
        counts = prepared[1]
        ratio = jnp.minimum(params[..., 0, :] - jnp.log(jnp.maximum(counts, 1)), 30)
        return jnp.where(counts > 0, counts * (ratio - jnp.expm1(ratio)), -jnp.exp(ratio))

    def draw(self, layout: Layout, columns: Any, params: Array, rng: np.random.Generator | None) -> Array:
        rate = np.exp(np.minimum(params[:, 0], 40))
        return np.asarray(rng.poisson(rate) if rng else rate)


class Bernoulli(Block):
    def __init__(self, sample: Array, levels: int) -> None:
        self.offsets = special.logit((sample.sum(axis=0, keepdims=True) + 0.5) / (len(sample) + 1)).astype(np.float32)

    def features(self, *prepared: Numbers) -> Numbers:
        return 2 * (prepared[0] - jax.nn.sigmoid(self.offsets[0]))

    def log_prob(self, params: Numbers, *prepared: Numbers) -> Numbers:
        return prepared[0] * params[..., 0, :] - jax.nn.softplus(params[..., 0, :])

    def draw(self, layout: Layout, columns: Any, params: Array, rng: np.random.Generator | None) -> Array:
        chances = special.expit(params[:, 0])
        return np.asarray(rng.random(chances.shape) < chances if rng else chances)


class Categorical(Block):
    def __init__(self, sample: Array, levels: int) -> None:
        counts = np.stack([np.bincount(column, minlength=levels) for column in sample.astype(int).T], axis=1) + 0.5
        self.offsets = np.log(counts / counts.sum(axis=0)).astype(np.float32)

    def _one_hot(self, codes: Numbers) -> Numbers:
        return codes[:, None] == jnp.arange(len(self.offsets))[:, None]

    def features(self, *prepared: Numbers) -> Numbers:
        return 2 * (self._one_hot(prepared[0]) - jnp.exp(self.offsets)).reshape(len(prepared[0]), -1)

    def log_prob(self, params: Numbers, *prepared: Numbers) -> Numbers:
        return jnp.sum(self._one_hot(prepared[0]) * params, axis=-2) - jax.nn.logsumexp(params, axis=-2)

    def draw(self, layout: Layout, columns: Any, params: Array, rng: np.random.Generator | None) -> Array:
        return np.asarray(np.argmax(params + (rng.gumbel(size=params.shape) if rng else 0), axis=1))


_BLOCKS = {"gaussian": Gaussian, "count": Count, "poisson": Poisson, "bernoulli": Bernoulli, "categorical": Categorical}


def blocks_for(layout: Layout, sample: Array) -> tuple[list[Block], list[Any]]:
    """The blocks, and the columns of each."""
    groups: dict[tuple[str, int], list[int]] = {}
    for j, kind in enumerate(layout.kinds):
        groups.setdefault((kind, int(layout.high[j]) + 1 if kind == "categorical" else 0), []).append(j)
    columns = [np.array(group) if len(groups) > 1 else slice(None) for group in groups.values()]
    return [_BLOCKS[kind](sample[:, own], levels) for (kind, levels), own in zip(groups, columns, strict=True)], columns


def sizes_of(blocks: list[Block]) -> tuple[int, int]:
    """How many inputs the encoder has, and how many outputs the decoder."""
    inputs = sum(block.offsets.size if isinstance(block, Categorical) else block.offsets.shape[1] for block in blocks)
    return inputs, sum(math.prod(block.offsets.shape) for block in blocks)
