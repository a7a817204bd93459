"""The diffusion model: its data, its scores and its samplers. `process` has the mathematics."""

import itertools
import math
from typing import Any

import equinox as eqx
import numpy as np

from yudo._deep.denoisers import DenseDenoiser, UNet
from yudo._deep.layers import default_widths
from yudo._deep.layout import Layout
from yudo._deep.learner import Learner, Recipe, in_blocks, singles
from yudo._deep.process import HIGHEST, Continuous, Pixels, cos_sin, noise_levels, normal_terms
from yudo._errors import DataError, FitError
from yudo._models.deep import Diffusion
from yudo._numerics.arrays import Array, Numbers

#: Up to this many columns, tables are whitened, and the flow's divergence is exact.
_MOST_WHITENED, _MOST_EXACT = 2048, 32


@eqx.filter_jit
def _call(network: Continuous, method: str, *arrays: Numbers) -> Any:
    return getattr(network, method)(*arrays)


class DiffusionLearner(Learner):
    network: Continuous

    def __init__(self, model: Diffusion, layout: Layout, sample: Array, rng: np.random.Generator) -> None:
        self.layout, shape = layout, layout.form.shape
        if model.network == "conv" and not layout.form.is_image:
            raise ValueError("network='conv' needs images, of shape (n, h, w[, c]).")
        self.has_pixels = layout.has_pixels and layout.high[0] - layout.low[0] <= 255 and layout.low[0] == 0
        #: The columns whose whole values are spread over their cells. Rounding undoes that, so the bound still holds.
        self._spread = np.flatnonzero(~layout.is_real & (not self.has_pixels))
        self._whitener: Array | None = None
        if not layout.form.is_image and layout.size <= _MOST_WHITENED:
            standard = self._standard(sample, rng)[0]
            ridge = (layout.size / len(sample)) ** 2 + 1e-8
            variances, axes = np.linalg.eigh(standard.T @ standard / len(sample) + ridge * np.eye(layout.size))
            self._whiten(axes / np.sqrt(variances) @ axes.T)
        counts = (4, 3) if self.has_pixels else (1, 1)
        body: Any
        if layout.form.is_image and model.network != "dense":
            widths = model.hidden or default_widths(shape)
            body = UNet((*shape, 1)[:3], *counts, widths, rng)
            self.recipe = Recipe(16, 4e-3, body.work, True, 512)
        else:
            width = 64 if layout.size <= 4 else 128 if layout.size <= 64 else 512
            body = DenseDenoiser(layout.size, *counts, model.hidden or (width,) * 3, rng)
            self.recipe = Recipe(512, 5e-3, body.work, width < 512, 16384 if width < 512 else 2048)
        self.usual_samples = 32 if layout.form.is_image else 256
        self.scoring_work = self.usual_samples * (body.work + 5e4)
        floor, step = float(-layout.centre[0] / layout.scale[0]), float(1 / layout.scale[0])
        self.network = Pixels(body, floor, step, int(layout.high[0])) if self.has_pixels else Continuous(body)

    def _whiten(self, matrix: Array) -> None:
        self._whitener, self._log_det = matrix, float(np.linalg.slogdet(matrix)[1])

    def weights(self) -> dict[str, Array]:
        return super().weights() | ({} if self._whitener is None else {"whitener": self._whitener})

    def take_weights(self, weights: dict[str, Any]) -> None:
        super().take_weights(weights)
        if self._whitener is not None:
            self._whiten(np.asarray(weights["whitener"], float))

    def _standard(self, x: Array, rng: np.random.Generator) -> tuple[Array, Numbers]:
        """Rows in the units of the process, and the log Jacobian."""
        if len(self._spread):
            x = x.astype(float)
            x[:, self._spread] += rng.random((len(x), len(self._spread))) - 0.5
        standard, jacobian = self.layout.standard(x), 0.0 if self.has_pixels else self.layout.log_jacobian(x)
        return (standard, jacobian) if self._whitener is None else (standard @ self._whitener, jacobian + self._log_det)

    def _known_terms(self, standard: Array, jacobian: Numbers) -> Array:
        terms = normal_terms(standard, self.network.lowest)
        terms[:, 2] = 0 if self.has_pixels else terms[:, 2] + jacobian
        return terms

    def batch(self, x: Array, rng: np.random.Generator) -> tuple[Any, Numbers]:
        (standard, jacobian), n = self._standard(x, rng), len(x)
        known = self._known_terms(standard, jacobian).sum(axis=1)
        # One pixel row in sixteen trains the decoder, and the others are spread evenly over the noise levels.
        decoded = -(-n // 16) * self.has_pixels
        levels, weights = np.full(n, self.network.lowest), np.zeros((2, n))
        levels[decoded:], spans = noise_levels((np.arange(n - decoded) + rng.random()) / (n - decoded), levels[0])
        weights[0, decoded:], weights[1, :decoded] = spans * n / (n - decoded), n / max(decoded, 1)
        noise = rng.standard_normal(standard.shape, np.float32)
        if not self.layout.form.is_image:
            # Mirrored noise cancels the part of the gradient that, at low levels, would swamp the rest.
            return singles(
                np.vstack([standard] * 2), np.vstack([noise, -noise]), np.tile(levels, 2), np.tile(weights, 2)
            ), known
        return singles(standard, noise, levels, weights), known

    def _block_rows(self, copies: int = 1) -> int:
        return max(1, min(4096, 2**16 // self.layout.size) // copies)

    def terms(self, x: Array, samples: int, rng: np.random.Generator) -> Array:
        """Each row's prior, diffusion and reconstruction terms, from `samples` noise levels in mirrored pairs."""
        pairs, lowest = -(-samples // 2), self.network.lowest

        def summed(own: Array) -> Array:
            total, offsets = np.zeros((len(own), 3)), rng.random(len(own))
            for i in range(pairs):
                standard, jacobian = self._standard(own, rng)
                total += self._known_terms(standard, jacobian) / pairs
                (levels, spans), noise = noise_levels((i + offsets) / pairs, lowest), rng.normal(size=own.shape)
                for sign in (1, -1):
                    gains = _call(self.network, "terms", *singles(standard, sign * noise, levels))[0]
                    total[:, 1] += np.asarray(gains) * spans / (2 * pairs)
            for _ in range(repeats := -(-pairs // 8) * self.has_pixels):
                noisy = singles(standard, rng.normal(size=own.shape), np.full(len(own), lowest))
                total[:, 2] += np.asarray(_call(self.network, "terms", *noisy)[1]) / repeats
            return total

        return in_blocks(summed, x, self._block_rows(), "Scoring")

    @property
    def has_exact_flow(self) -> bool:
        return self.layout.size <= _MOST_EXACT

    def flow(self, x: Array, samples: int | None, rng: np.random.Generator) -> Array:
        """The probability-flow log density. Its divergence is exact, or else from `samples` random probes."""
        from yudo._deep.flow import flow_log_density

        size = self.layout.size
        count = size if self.has_exact_flow else min(size, samples or (2 if self.layout.form.is_image else 16))

        def solved(own: Array) -> Array:
            standard, jacobian = self._standard(own, rng)
            if np.abs(standard).max() > 1e15:
                raise DataError("A row lies more than 10¹⁵ standard deviations from the data, too far to score.")
            shape = len(own), count, size
            probes = np.broadcast_to(np.eye(size), shape) if count == size else rng.choice([-1, 1], shape) / count**0.5
            logs = np.asarray(flow_log_density(self.network, *singles(standard, probes)), float)
            if np.isnan(logs).any():
                raise FitError("The probability flow could not be solved for some rows. kind='elbo' gives the bound.")
            return np.asarray(logs + jacobian)

        return in_blocks(solved, x, min(512, self._block_rows(1 + count)), "Scoring")

    def draw(self, n: int, rng: np.random.Generator, **options: Any) -> Array:
        steps, walk = options["steps"], self._ancestral if options["method"] == "ancestral" else self._deterministic
        # Even steps in σ^(1/3) for small σ, and in the angle for large: halfway between what each end would want.
        ends = np.arctan(np.exp(np.array([HIGHEST, self.network.lowest]))) ** (1 / 3)
        angles = np.linspace(ends[0], ends[1], steps + 1) ** 3
        noise = rng.normal(size=(n, self.layout.size))
        return in_blocks(lambda w: self._decoded(walk(w, angles, rng), rng), noise, self._block_rows(), "Sampling")

    def _velocity(self, w: Array, angle: float) -> Array:
        return np.asarray(_call(self.network, "velocity", *singles(w, np.full(len(w), math.log(math.tan(angle))))))

    def _ancestral(self, w: Array, angles: Array, rng: np.random.Generator) -> Array:
        """Each step draws from q(w′ | w, x), with x given its posterior mean and a normal's posterior variance."""
        for angle, following in itertools.pairwise(angles):
            cos, sin, kept = math.cos(angle), math.sin(angle), (math.tan(following) / math.tan(angle)) ** 2
            mean = kept * w / cos + (1 - kept) * (cos * w - sin * self._velocity(w, angle))
            variance = (1 - kept) * math.tan(following) ** 2 + ((1 - kept) * sin) ** 2
            w = math.cos(following) * (mean + math.sqrt(variance) * rng.standard_normal(w.shape, np.float32))
        return w

    def _deterministic(self, w: Array, angles: Array, _: np.random.Generator) -> Array:
        """The probability flow by the two-step Adams–Bashforth rule: second order, at one evaluation a step."""
        before = None
        for angle, following in itertools.pairwise(angles):
            velocity, step = self._velocity(w, angle), following - angle
            bend = (velocity - before[0]) / before[1] if before else 0
            w, before = w + step * (velocity + step / 2 * bend), (velocity, step)
        return w

    def _decoded(self, w: Array, rng: np.random.Generator) -> Array:
        if not isinstance(self.network, Pixels):
            x = w / cos_sin(self.network.lowest, np)[0]
            return self.layout.natural(x if self._whitener is None else np.linalg.solve(self._whitener, x.T).T)
        logs, centre = _call(self.network, "decoder", *singles(w, np.full(len(w), self.network.lowest)))
        values, weights = map(np.asarray, _call(self.network, "near", centre))
        case, nearest = (np.argmax(np.asarray(own) + rng.gumbel(size=own.shape), axis=0) for own in (logs, weights))
        return np.asarray(np.choose(case, [0, self.network.top, np.take_along_axis(values, nearest[None], 0)[0]]))
