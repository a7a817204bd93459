"""The user's log p(y, z), compiled once and evaluated at many draws of z for each row."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from yudo._data.chunks import Chunk
from yudo._numerics.arrays import Array, Params, jax_namespace
from yudo._numerics.threads import spans

#: Every compiled call sees this many tiles of this many draws, since each new shape would compile again.
DRAWS_PER_TILE = 16
_TILES = 512


class Joint:
    def __init__(self, function: Callable[..., Any]) -> None:
        import jax

        def one(params: Params, y: Any, columns: Any, z: Any) -> Any:
            value = function(y, z, **params, **columns)
            if jax.numpy.size(value) != 1:
                raise ValueError(
                    f"Latent's function must give one number for one row, not shape {jax.numpy.shape(value)}."
                )
            return jax.numpy.reshape(value, ())

        self._one = one
        self._with_slopes = jax.jit(_over_tiles(jax.value_and_grad(one, argnums=3)))

    def check_dim(self, params: Params, rows: Chunk, dim: int) -> None:
        """JAX clamps an index that is out of range, and an unused entry of z makes the integral infinite."""
        import jax

        z, first = np.random.default_rng(0).normal(size=(1, DRAWS_PER_TILE, dim)), rows[:1]
        try:
            logs, slopes = self.logs(params, first, z)
        except jax.errors.JAXTypeError as error:
            raise TypeError(
                "JAX cannot trace Latent's function. Use jax.numpy and jax.scipy in it, and jnp.where in place of if."
            ) from error
        if (logs > -np.inf).all() and not (is_used := slopes[0].any(axis=0)).all():
            raise ValueError(f"dim is {dim}, but Latent's function does not depend on z[{is_used.argmin()}].")
        row = jax.tree.map(lambda column: column[0], (first.y, dict(first.columns)))
        # NumPy's z does check its indices. It lacks JAX's own methods, though, and then there is nothing to learn.
        with contextlib.suppress(AttributeError, TypeError), jax.enable_x64(True):
            try:
                jax.eval_shape(lambda params, row: self._one(params, row[0], row[1], z[0, 0]), params, row)
            except IndexError as error:
                raise ValueError(f"dim is {dim}, but Latent's function reads further into z: {error}") from None

    def _tiled(self, call: Callable[..., Any], rows: Chunk, z: Array, *by_draw: Array) -> list[Any]:
        """The results of `call` on successive tiles. Padding repeats real draws, with zero in `by_draw`."""
        import jax

        tiles, results = z.reshape(-1, DRAWS_PER_TILE, z.shape[-1]), []
        with jax.enable_x64(True):
            for span in spans(len(tiles), _TILES):
                wanted = np.arange(span.start, span.start + _TILES)
                picked = np.minimum(wanted, span.stop - 1)
                own = rows[picked * DRAWS_PER_TILE // z.shape[1]]
                extra = [v.reshape(len(tiles), -1)[picked] * (wanted < span.stop)[:, None] for v in by_draw]
                results.append((span.stop - span.start, call(own.y, dict(own.columns), tiles[picked], *extra)))
        return results

    def logs(self, params: Params, rows: Chunk, z: Array) -> tuple[Array, Array]:
        """log p and its gradient in z, for draws of shape (rows, draws, dim)."""
        parts = self._tiled(lambda *tile: self._with_slopes(params, *tile), rows, z)
        logs, slopes = (np.concatenate([np.asarray(found[i])[:count] for count, found in parts]) for i in (0, 1))
        return np.where(np.isnan(logs), -np.inf, logs).reshape(z.shape[:2]), slopes.reshape(z.shape)

    def differentiator(self, to_params: Callable[[Any, Any], Params]) -> Callable[..., tuple[Array, Array, Array]]:
        """A function of θ, rows, draws and their shares. It gives each row's mean score in θ and, summed with the
        rows' weights, the mean of the score's square and of the Hessian."""
        import jax

        def of_theta(theta: Any, *draw: Any) -> Any:
            return self._one(to_params(theta, jax_namespace()), *draw)

        @jax.jit
        def sums(theta: Any, y: Any, columns: Any, z: Any, shares: Any, weighted: Any) -> Any:
            scores = _over_tiles(jax.grad(of_theta))(theta, y, columns, z)
            hessian = jax.hessian(lambda theta: (_over_tiles(of_theta)(theta, y, columns, z) * weighted).sum())(theta)
            einsum = jax.numpy.einsum
            return einsum("td,tdp->tp", shares, scores), einsum("td,tdp,tdq->pq", weighted, scores, scores), hessian

        def differentiate(theta: Array, rows: Chunk, z: Array, shares: Array) -> tuple[Array, Array, Array]:
            # A draw with no weight may have no finite derivatives either, so the heaviest takes its place.
            heaviest = np.take_along_axis(z, shares.argmax(axis=1)[:, None, None], axis=1)
            z = np.where(shares[..., None] > 1e-30, z, heaviest)
            parts = self._tiled(lambda *tile: sums(theta, *tile), rows, z, shares, shares * rows.frequencies[:, None])
            means = np.concatenate([np.asarray(found[0])[:count] for count, found in parts])
            squares, hessian = (np.sum([found[i] for _, found in parts], axis=0) for i in (1, 2))
            return means.reshape(len(z), -1, len(theta)).sum(axis=1), squares, hessian

        return differentiate


def _over_tiles(function: Callable[..., Any]) -> Any:
    import jax

    return jax.vmap(jax.vmap(function, (None, None, None, 0)), (None, 0, 0, 0))
