"""From a model and rows to a trained network."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from yudo._data.rows import Rows
from yudo._data.streams.examples import Windows
from yudo._deep.diffusion import DiffusionLearner
from yudo._deep.feed import Epochs, Feed, Split
from yudo._deep.layers import shapes_only
from yudo._deep.layout import MOST_LEVELS, MOST_VALUES, Layout, scaled
from yudo._deep.learner import Learner
from yudo._deep.trainer import Record, Trainer
from yudo._deep.vae import VAELearner
from yudo._models.deep import VAE, Deep, Diffusion
from yudo._numerics.arrays import Array
from yudo._storage.archive import read_archive, write_archive


@dataclass(frozen=True)
class Trained:
    learner: Learner
    record: Record
    split: Split
    epochs: float


def learner_for(model: Deep, layout: Layout, sample: Array, rng: np.random.Generator) -> Learner:
    if isinstance(model, VAE):
        return VAELearner(model, layout, sample, rng)
    assert isinstance(model, Diffusion)
    return DiffusionLearner(model, layout, sample, rng)


def restored(model: Deep, layout: Layout, weights: dict[str, Array]) -> Learner:
    """A network's declared sizes are checked against the weights that are really there before any memory is taken."""
    if not math.prod(layout.form.shape) == layout.size <= MOST_VALUES:
        raise ValueError("its rows are past the limit of their size, or at odds with their shape")
    if np.sum(layout.high[np.array(layout.kinds) == "categorical"]) > MOST_LEVELS:
        raise ValueError(f"it has more than the limit of {MOST_LEVELS:,} categories")
    with shapes_only():
        learner = learner_for(model, layout, np.zeros((2, layout.size)), np.random.default_rng(0))
    learner.take_weights(weights)
    return learner


def train(model: Deep, layout: Layout, rows: Rows, start: Mapping[str, Any], seed: int | None, began: float) -> Trained:
    matrix, weights = np.asarray(rows.y), rows.weights
    path = model.checkpoint and Path(model.checkpoint).expanduser()
    document, arrays = read_archive(path) if path and path.exists() else ({}, {})
    seed = int(document.get("seed", np.random.default_rng().integers(2**63)) if seed is None else seed)
    rng = np.random.default_rng(seed)
    split = Split(len(matrix), weights, rng)
    sample = layout.coded(matrix[split.shuffled(max(2000, min(20_000, 2**21 // layout.size)), rng)])
    learner = learner_for(model, scaled(layout, sample, rng), sample, rng)
    if start:
        learner.take_weights(dict(start))
    # A run that resumes with another budget keeps its batches.
    learner.recipe = replace(learner.recipe, rows=document.get("rows", learner.recipe.rows))
    shuffle = Windows(rows, split.held, layout.form, seed) if rows.survey else Epochs(matrix, split, seed)
    feed = Feed(learner, shuffle, matrix, split, seed)
    trainer = Trainer(learner, feed, model.epochs, model.seconds)

    identity = _identity(model, learner, matrix, weights) if path else ""
    if document:
        if document.get("run") != identity or document["seed"] != seed:
            raise ValueError(
                f"{path} is not a checkpoint of this model, data and seed. Delete it, or name another file."
            )
        trainer.resume(Record(**document["record"]), [arrays[str(i)] for i in range(len(arrays))])

    def keep(trainer: Trainer) -> None:
        if path and np.isfinite(trainer.record.recent).all():
            state = {
                "kind": "checkpoint",
                "run": identity,
                "seed": seed,
                "rows": feed.rows,
                "record": asdict(trainer.record),
            }
            write_archive(path, state, {str(i): array for i, array in enumerate(trainer.arrays())})

    # A path that cannot be written is better found now.
    keep(trainer)
    trainer.run(began, keep)
    return Trained(learner, trainer.record, split, trainer.record.step / feed.steps_an_epoch)


def _identity(model: Deep, learner: Learner, matrix: Array, weights: Array | None) -> str:
    """The same for two runs that differ only in their budgets."""
    shapes = [(name, own.shape) for name, own in learner.weights().items()]
    digest = hashlib.sha256(repr((shapes, learner.layout.kinds, model._settings.get("draws"), matrix.shape)).encode())
    for start in range(0, len(matrix), 4096):
        digest.update(matrix[start : start + 4096].tobytes())
    digest.update(b"" if weights is None else weights.tobytes())
    return digest.hexdigest()
