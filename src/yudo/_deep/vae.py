"""The variational autoencoder: p(x) = ∫ p(x | z) N(z; 0, I) dz, with a Gaussian q(z | x) from an encoder."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from yudo._deep.coders import ConvDecoder, ConvEncoder, RowByRow
from yudo._deep.layers import Dense, default_widths, pyramid, weight_count
from yudo._deep.layout import Layout
from yudo._deep.learner import Learner, Network, Recipe, in_blocks, singles
from yudo._deep.likelihoods import Block, blocks_for, sizes_of
from yudo._models.deep import VAE
from yudo._numerics.arrays import Array, Numbers
from yudo._numerics.importance import bounds

#: Above this many inputs, rows are "wide": they get larger layers, and one draw each.
_NARROW = 100


@jax.custom_vjp
def _tapped(z: Numbers) -> tuple[Numbers, Numbers]:
    """z, and a zero for each draw. Whatever multiplies that zero in the objective multiplies the draw's gradient."""
    return z, jnp.zeros(z.shape[:-1], z.dtype)


_tapped.defvjp(lambda z: (_tapped(z), None), lambda _, slopes: (slopes[0] * slopes[1][..., None],))


class Autoencoder(Network):
    #: The encoder and the decoder.
    body: tuple[Any, Any]
    blocks: list[Block]

    def q(self, prepared: Any) -> tuple[Numbers, Numbers]:
        """The mean and the log sd of q(z | x)."""
        features = [block.features(*own) for block, own in zip(self.blocks, prepared, strict=True)]
        mean, log_sd = jnp.split(self.body[0](jnp.concatenate(features, axis=1)), 2, axis=1)
        return mean, jnp.clip(log_sd - 1, -12, 3)

    def params(self, z: Numbers) -> list[Numbers]:
        outputs = self.body[1](z.reshape(-1, z.shape[-1]))
        parts = jnp.split(outputs, np.cumsum([block.offsets.size for block in self.blocks])[:-1], axis=1)
        pairs = zip(self.blocks, parts, strict=True)
        return [part.reshape(*z.shape[:-1], *block.offsets.shape) + block.offsets for block, part in pairs]

    def reconstruction(self, z: Numbers, prepared: Any) -> Numbers:
        triples = zip(self.blocks, self.params(z), prepared, strict=True)
        return sum(block.log_prob(params, *own).sum(axis=-1) for block, params, own in triples)

    def log_ratios(self, z: Numbers, mean: Numbers, log_sd: Numbers, prepared: Any) -> Numbers:
        """log p(x, z) − log q(z | x), for z of shape (draw, row, latent)."""
        noise = (z - mean) * jnp.exp(-log_sd)
        return self.reconstruction(z, prepared) + jnp.sum((noise**2 - z**2) / 2 + log_sd, axis=-1)

    def bound(self, batch: Any) -> tuple[Numbers, Numbers]:
        """The importance-weighted bound, which for one draw is the ELBO.

        Its gradient is doubly reparameterised (Tucker et al., 2019): the encoder's flows through z alone, weighted by
        the squares of the draws' shares, and so has no noise where q is exact.
        """
        prepared, noise = batch
        mean, log_sd = self.q(prepared)
        z, tap = _tapped(mean + jnp.exp(log_sd) * noise)
        logs = self.log_ratios(z, *jax.lax.stop_gradient((mean, log_sd)), prepared)
        shares = jax.lax.stop_gradient(jax.nn.softmax(logs, axis=0))
        return jnp.sum(shares * (logs + tap), axis=0), jax.nn.logsumexp(logs, axis=0) - math.log(len(noise))


_q, _params = eqx.filter_jit(Autoencoder.q), eqx.filter_jit(Autoencoder.params)
_log_ratios = eqx.filter_jit(Autoencoder.log_ratios)


class VAELearner(Learner):
    network: Autoencoder

    def __init__(self, model: VAE, layout: Layout, sample: Array, rng: np.random.Generator) -> None:
        self.layout, shape = layout, layout.form.shape
        blocks, self._columns = blocks_for(layout, sample)
        self._greys = np.flatnonzero(np.array(layout.kinds) == "bernoulli")
        inputs, outputs = sizes_of(blocks)
        is_wide, is_grid = inputs > _NARROW, layout.form.is_image and inputs == layout.size
        if model.network == "conv" and not is_grid:
            raise ValueError("network='conv' needs images, of shape (n, h, w[, c]), whose pixels are not categorical.")
        self.latent: int = model.latent or min(max(layout.size, 2), 32)
        self._draws: int = model.draws or (1 if is_wide else 8)
        # A brief run does best with small batches and long steps, and a long run with the opposite.
        length = min((model.epochs or math.inf) / 3, (model.seconds or math.inf) / 7)
        rate = 8e-3 * float(np.clip(length ** (-1 / 3), 0.3, 1)) if is_wide else 5e-3
        encoder: Any
        decoder: Any
        if model.network == "conv" or (model.network == "auto" and is_grid and inputs > 1024):
            widths, grid = model.hidden or default_widths(shape), (*shape, 1)[:3]
            encoder = ConvEncoder(grid, widths, 2 * self.latent, rng)
            decoder = ConvDecoder(grid, widths, (self.latent, outputs), rng)
            uses = zip(decoder.convs, pyramid(shape, len(widths))[1:], strict=True)
            work, rows = weight_count(decoder.stem) + sum(weight_count(c) * math.prod(size) for c, size in uses), 64
        else:
            widths = model.hidden or ((512, 512) if is_wide else (64, 64) if inputs <= 20 else (128, 128))
            encoder = Dense([inputs, *widths, 2 * self.latent], rng, shortcut=not is_wide)
            decoder = Dense([self.latent, *widths[::-1], outputs], rng, shortcut=not is_wide)
            work, rows = weight_count(decoder), 256 if is_wide and length > 4 else 128
            rate *= min(1.0, 512 / sum(widths)) ** 0.5
        if model.encoder is not None:
            encoder = RowByRow(model.encoder, "encoder", shape if is_grid else (inputs,), 2 * self.latent)
        if model.decoder is not None:
            decoder = RowByRow(model.decoder, "decoder", (self.latent,), outputs)
        self.network, self._outputs = Autoencoder((encoder, decoder), blocks), outputs
        self.recipe = Recipe(rows, rate, work * (1 + self._draws), False, 2048)
        self.usual_samples = 1024 if work < 1e5 else 256
        self.scoring_work = self.usual_samples * (work + 5e4)

    def observed(self, x: Array, rng: np.random.Generator) -> Array:
        if x.dtype.kind != "f" or not len(self._greys):
            return x
        if len(self._greys) == self.layout.size:
            return rng.random(x.shape, np.float32) < x
        x = x.copy()
        x[:, self._greys] = rng.random((len(x), len(self._greys))) < x[:, self._greys]
        return x

    def _prepared(self, x: Array) -> list[tuple[Array, ...]]:
        pairs = zip(self.network.blocks, self._columns, strict=True)
        return [singles(*block.prepared(self.layout, own, x[:, own])) for block, own in pairs]

    def _constant(self, x: Array) -> Numbers:
        pairs = zip(self.network.blocks, self._columns, strict=True)
        return sum(block.constant(self.layout, own, x[:, own]) for block, own in pairs)

    def batch(self, x: Array, rng: np.random.Generator) -> tuple[Any, Numbers]:
        noise = rng.standard_normal((self._draws, len(x), self.latent), np.float32)
        return (self._prepared(x), noise), self._constant(x)

    def _block_rows(self, draws: int = 1) -> int:
        return max(1, min(4096, 2**21 // max(self._outputs, 256)) // draws)

    def encode(self, x: Array) -> tuple[Array, Array]:
        """The mean and the sd of q(z | x)."""
        both = in_blocks(
            lambda own: np.stack(_q(self.network, self._prepared(own)), 1), x, self._block_rows(), "Encoding"
        )
        return both[:, 0].astype(float), np.exp(both[:, 1].astype(float))

    def scores(self, x: Array, samples: int, rng: np.random.Generator) -> Array:
        """For each row: the ELBO and the importance-sampled log-likelihood."""
        passes = -(-samples // 64)
        draws = -(-samples // passes)

        def weighed(own: Array) -> Array:
            prepared, logs = self._prepared(own), []
            mean, log_sd = map(np.asarray, _q(self.network, prepared))
            for _ in range(passes):
                z = mean + np.exp(log_sd) * rng.standard_normal((draws, *mean.shape), np.float32)
                logs.append(np.asarray(_log_ratios(self.network, z, mean, log_sd, prepared), float))
            found = bounds(np.concatenate(logs)[:samples].T + np.reshape(self._constant(own), (-1, 1)))
            return np.column_stack([found.elbo, found.weighted])

        return in_blocks(weighed, x, min(self._block_rows(draws), max(1, 2**22 // samples)), "Scoring")

    def decode(self, z: Array, rng: np.random.Generator | None) -> Array:
        def decoded(own: Array) -> Array:
            x = np.empty((len(own), self.layout.size))
            everything = _params(self.network, *singles(own))
            for block, columns, params in zip(self.network.blocks, self._columns, everything, strict=True):
                x[:, columns] = block.draw(self.layout, columns, np.asarray(params, float), rng)
            return x

        return in_blocks(decoded, z, self._block_rows(), "Decoding")

    def draw(self, n: int, rng: np.random.Generator, **options: Any) -> Array:
        return self.decode(rng.normal(size=(n, self.latent)), rng)
