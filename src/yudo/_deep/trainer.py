"""Minibatch gradient descent for any deep model, with a schedule that fits the budget and early stopping."""

import functools
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import equinox as eqx
import jax
import numpy as np
import optax

from yudo._deep.feed import Feed
from yudo._deep.learner import Learner
from yudo._errors import FitError
from yudo._numerics.arrays import Array
from yudo._progress import progress

_WARM_STEPS = 50
#: Each plateau cuts the rate by this, and the last one ends the training.
_CUT, _MOST_PLATEAUS = 0.3, 3
_MOST_RECOVERIES = 4
#: Without a budget: as many steps as this many multiplications allow (a minute or two on a laptop), within limits.
_USUAL_WORK, _USUAL_STEPS = 2e12, (2000, 10_000)
_SECONDS_BETWEEN_CHECKPOINTS = 30


@dataclass
class Record:
    """How far a training has come. With its arrays, this is all that resuming needs."""

    step: int = 0
    seconds: float = 0.0
    #: At each check: the step, and the mean bound on the training rows since the last check and on the validation rows.
    steps: list[int] = field(default_factory=list)
    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    recent: list[float] = field(default_factory=list)
    #: The last step that brought a real gain, or a new rate.
    hopeful_since: int = 0
    plateaus: int = 0
    recoveries: int = 0
    #: "converged", "budget" or "interrupted", once it has ended.
    ending: str = ""


def _optimiser(orthogonal: bool) -> optax.GradientTransformation:
    adam = optax.scale_by_adam(0.9, 0.99)
    if not orthogonal:
        return adam

    def labels(weights: Any) -> Any:
        return ["matrix" if leaf.ndim == 2 and min(leaf.shape) > 16 else "other" for leaf in weights]

    def axes(weights: Any) -> Any:
        return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), weights)

    # Scaled so that its steps are about as large as Adam's, and one rate serves both.
    sized = optax.stateless_with_tree_map(lambda step, _: step * 0.3 * math.sqrt(max(step.shape)))
    muon = optax.chain(optax.contrib.scale_by_muon(beta=0.9, weight_dimension_numbers=axes), sized)
    return optax.partition({"matrix": muon, "other": adam}, labels)


@functools.lru_cache(maxsize=16)
def _compiled(structure: Any, roles: tuple[Any, ...], orthogonal: bool) -> tuple[Any, Any, Any]:
    """The optimiser's first state, the step and the check, on flat lists of arrays.

    `roles` has each leaf's list, or the leaf if it is no array.
    """

    def bound(weights: Any, fixed: Any, batch: Any) -> Any:
        lists = iter(weights), iter(fixed)
        network = jax.tree.unflatten(
            structure, [own[0] if isinstance(own, tuple) else next(lists[own]) for own in roles]
        )
        followed, value = network.bound(batch)
        return followed.sum(), value

    def step(weights: Any, state: Any, fixed: Any, batch: Any, rate: Any) -> Any:
        slopes, value = jax.grad(bound, has_aux=True)(weights, fixed, batch)
        moves, state = _optimiser(orthogonal).update(slopes, state, weights)
        return [own + rate * move for own, move in zip(weights, moves, strict=True)], state, value.mean()

    return (
        jax.jit(_optimiser(orthogonal).init),
        jax.jit(step, donate_argnums=(0, 1)),
        jax.jit(lambda *args: bound(*args)[1]),
    )


class Trainer:
    def __init__(self, learner: Learner, feed: Feed, epochs: float | None, seconds: float | None) -> None:
        self._learner, self._feed, self._seconds, self.record = learner, feed, seconds, Record()
        recipe, network = learner.recipe, learner.network
        self._planned = math.inf if seconds else int(np.clip(_USUAL_WORK / (recipe.work * feed.rows), *_USUAL_STEPS))
        self._planned = math.ceil(epochs * feed.steps_an_epoch) if epochs else self._planned
        is_trained = eqx.tree_at(
            lambda n: n.body, jax.tree.map(lambda _: False, network), jax.tree.map(eqx.is_inexact_array, network.body)
        )
        self._leaves, self._structure = jax.tree.flatten(network)
        pairs = zip(self._leaves, jax.tree.leaves(is_trained), strict=True)
        self._roles = tuple(0 if trained else 1 if eqx.is_array(leaf) else (leaf,) for leaf, trained in pairs)
        self._first_state, self._step, self._check = _compiled(self._structure, self._roles, recipe.orthogonal)
        self._best, fixed = (
            [np.array(v) for v, own in zip(self._leaves, self._roles, strict=True) if own == i] for i in (0, 1)
        )
        self._fixed = jax.device_put(fixed)
        self._restart()

    def _restart(self) -> None:
        """From the best weights, with no momentum."""
        self._weights = jax.device_put([own.copy() for own in self._best])
        self._state = self._first_state(self._weights)

    def arrays(self) -> list[Array]:
        return [np.array(leaf) for leaf in jax.tree.leaves((self._weights, self._state, self._best))]

    def resume(self, record: Record, arrays: list[Array]) -> None:
        structure = jax.tree.structure((self._weights, self._state, self._best))
        *current, self._best = jax.tree.unflatten(structure, arrays)
        (self._weights, self._state), self.record = jax.device_put(current), record
        record.ending = record.ending if record.ending == "converged" else ""

    def run(self, began: float, keep: Any) -> None:
        """Train, and leave the best weights in the learner. `keep` is called when it is time for a checkpoint."""
        record, kept_at = self.record, time.monotonic()
        began, ready = began - record.seconds, 0.0 if record.step else None
        with _noticing_interrupts() as interrupts, progress("Training") as report:
            if not record.steps:
                self._review()
            due, last = _next_check(record.steps[-1], self._feed), None
            while not record.ending:
                record.seconds = time.monotonic() - began
                done = record.step / self._planned
                if self._seconds and ready is not None:
                    done = max(done, (record.seconds - ready) / max(self._seconds - ready, 1e-9))
                if done >= 1 or interrupts:
                    record.ending = "budget" if done >= 1 else "interrupted"
                    break
                batch, constant = self._feed.batch(record.step)
                # Waiting for the last step only now lets NumPy prepare this batch while JAX computed.
                self._note(last)
                self._weights, self._state, value = self._step(
                    self._weights, self._state, self._fixed, batch, self._rate(done)
                )
                last, record.step = (value, constant), record.step + 1
                # Compilation is over, and the schedule spans what is left of the time.
                ready = time.monotonic() - began if ready is None else ready
                if record.step >= due or not math.isfinite(sum(record.recent[-1:])):
                    self._note(last)
                    last = None
                    self._review()
                    due = _next_check(record.step, self._feed)
                if record.step % 8 == 0:
                    report(done, f"{max(record.validation):,.3f} nats a row")
                if time.monotonic() - kept_at > _SECONDS_BETWEEN_CHECKPOINTS:
                    self._note(last)
                    last, kept_at = None, time.monotonic()
                    keep(self)
            self._note(last)
            keep(self)
            if record.recent:
                self._review()
        best = iter(jax.device_put(self._best))
        leaves = [next(best) if own == 0 else leaf for leaf, own in zip(self._leaves, self._roles, strict=True)]
        self._learner.network = jax.tree.unflatten(self._structure, leaves)

    def _rate(self, done: float) -> Any:
        record = self.record
        warmth = min(1.0, max((record.step + 1) / _WARM_STEPS, 10 * done))
        return np.float32(
            self._learner.recipe.rate * warmth * (1 - done) * _CUT ** (record.plateaus + record.recoveries)
        )

    def _note(self, last: Any) -> None:
        if last:
            self.record.recent.append(float(last[0]) + last[1])

    def _review(self) -> None:
        """Score the validation rows; then keep the weights, cut the rate, or go back."""
        record = self.record
        value = self._feed.validation(lambda batch: self._check(self._weights, self._fixed, batch))
        trained, record.recent = float(np.mean(record.recent or [value])), []
        best = max(record.validation, default=-math.inf)
        # Training that goes on from good weights falls below them at first, so progress counts from after the start.
        recent_best = max(record.validation[1:], default=-math.inf)
        if not math.isfinite(value + trained) or (
            record.steps and trained < record.training[0] - 10 * self._learner.layout.size
        ):
            record.recoveries, record.hopeful_since = record.recoveries + 1, record.step
            if record.recoveries > _MOST_RECOVERIES or not record.steps:
                raise FitError(
                    "Training diverged, even with far smaller steps. "
                    "Look for extreme values in the data, or faults in your own modules."
                )
            self._restart()
            return
        record.steps.append(record.step)
        record.training.append(trained)
        record.validation.append(value)
        if value > best:
            self._best = [np.array(own) for own in self._weights]
        patience = max(0.25 * record.step, 150, 12 * self._feed.check_cost, 3 * self._feed.steps_an_epoch)
        if value > recent_best + 1e-3:
            record.hopeful_since = record.step
        elif record.step - record.hopeful_since > patience:
            record.plateaus, record.hopeful_since = record.plateaus + 1, record.step
            record.ending = record.ending or "converged" * (record.plateaus >= _MOST_PLATEAUS)


def _next_check(step: int, feed: Feed) -> int:
    """Checks thin out, but begin close together where the rows are few enough to be overfitted in a hundred steps."""
    cost = feed.check_cost
    return step + math.ceil(max(10, 4 * cost, step // 16, min(feed.steps_an_epoch / 3, 30 * cost)))


@contextmanager
def _noticing_interrupts() -> Iterator[list[Any]]:
    """The first Ctrl-C is only noted, so that no step is cut in half. A second one acts as usual."""
    noticed: list[Any] = []
    is_ours = threading.current_thread() is threading.main_thread()
    if not is_ours or (usual := signal.getsignal(signal.SIGINT)) is not signal.default_int_handler:
        yield noticed
        return
    signal.signal(signal.SIGINT, lambda *_: noticed.append(signal.signal(signal.SIGINT, usual)))
    try:
        yield noticed
    finally:
        signal.signal(signal.SIGINT, usual)
