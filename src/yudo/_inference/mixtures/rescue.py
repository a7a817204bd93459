"""Finding a cluster too small for any subsample to show, where a component can be spared for it."""

import numpy as np

from yudo._data.chunks import Sample
from yudo._inference.mixtures.linear import LinearTrack
from yudo._inference.mixtures.race import Run
from yudo._models.mixtures.sweeps import Sweeps

_STRAYS = 200
#: Nats that the move must promise.
_WORTHWHILE = 20


def rescued(run: Run, stage: LinearTrack, whole: LinearTrack) -> Run | None:
    """A start that merges two components, and gives the one set free to the worst-fitted of all the rows.

    Nothing is fitted to the `stage`, so its few rows judge the cost of merging fairly.
    """
    layout, k, total = whole.sweeps.layout, len(run.state), whole.sweeps.total
    shares = stage.shares_and_logs(run)[0]
    overlap = shares @ shares.T / (shares.sum(axis=1) + 1e-300) - 2 * np.eye(k)
    merges = np.repeat(run.state[None], k + 1, axis=0)
    for freed, kept in enumerate(overlap.argmax(axis=0)):
        merges[freed, [freed, kept]] = (run.state[freed] + run.state[kept]) / 2
    *values, before = stage.sweeps.sweep(layout.slopes(merges))[0]
    freed = int(np.argmax(values))
    # No set of strays could repay a merger that costs a hundredth of a nat for every row.
    if (cost := before - values[freed]) > 0.01 * total:
        return None
    rows = whole.sweeps.strays(layout.slopes(run.state), _STRAYS)
    strays, y = Sweeps(layout, Sample.of(rows.y, None, rows.weights), k), rows.y.reshape(len(rows), -1)
    ranks = [np.argsort(np.argsort(np.sum(((y - anchor) / y.std(axis=0)) ** 2, axis=1))) for anchor in y[:20:5]]
    members = np.array([rank < size for rank in ranks for size in (y.shape[1] + 6, 25, 60, _STRAYS)]) * rows.frequencies
    starts = np.repeat(merges[None, freed], len(members), axis=0)
    starts[:, overlap[:, freed].argmax()] *= 2
    starts[:, freed] = layout.sums(members, strays.table) / total
    starts = whole.sweeps.floored(starts)
    *gains, unmoved = strays.sweep(layout.slopes(np.concatenate([starts, merges[None, freed]])))[0]
    best = int(np.argmax(gains))
    # The other rows pay for the new component's weight.
    return Run(starts[best]) if gains[best] - unmoved - members[best].sum() - cost > _WORTHWHILE else None
