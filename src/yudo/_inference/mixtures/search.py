"""The best regular maximum of a mixture's likelihood."""

import math
from dataclasses import replace

import numpy as np

from yudo._data.summaries import SMALL, collapse_rows, subsample
from yudo._errors import FitError
from yudo._families.mixtures.linear import Indicators, Layout, layout_of
from yudo._families.mixtures.mixture import Mixture
from yudo._inference.attempt import Attempt, ascend, attempt, best_of, refined
from yudo._inference.faces import best_regular, explore
from yudo._inference.mixtures.general import GeneralTrack
from yudo._inference.mixtures.linear import LinearTrack
from yudo._inference.mixtures.race import Run, heat, leaders, race
from yudo._inference.mixtures.rescue import rescued
from yudo._inference.mixtures.seeding import Seeder
from yudo._inference.newton import Climb, Ending
from yudo._models.likelihood import Likelihood
from yudo._models.mixtures.sweeps import MixtureObjective, Sweeps
from yudo._models.objectives import objective_for
from yudo._models.starts import as_if_exact, bulk, starting_points
from yudo._numerics.arrays import Array, Params
from yudo._numerics.expansion import impossible

#: Multiplications that one sweep of all the starts together may take.
_RACE_BUDGET = 1.5e8


def maximise_mixture(likelihood: Likelihood, method: str, start: Params | None, rng: np.random.Generator) -> Attempt:
    family = likelihood.family
    assert isinstance(family, Mixture)
    whole = likelihood.reduced
    if family.support.discrete and family.support.ndim and not whole.sample.has_columns and whole.sample.is_held:
        whole = replace(whole, sample=collapse_rows(whole.sample))
    is_plain = not (whole.sample.is_censored or whole.sample.has_columns or set(whole.fixed) - {"weights"})
    is_plain = is_plain and ("weights" not in whole.fixed or len(family.components) == 1)
    try:
        layout = layout_of(family, whole.sample.first.points) if is_plain and method != "gradient" else None
    except np.linalg.LinAlgError:
        raise FitError("Some column is constant or a linear combination of the others. Drop it.") from None
    found = _by_sweeps(whole, family, layout, start, rng) if layout else None
    if found is None and not (layout and (family.support.ndim or family.shared)):
        found = _by_weighted_fits(whole, family, method, start, rng)
    if found is None:
        k = len(family.components)
        raise FitError(
            f"No regular maximum was found for {k} components: from every start, one collapsed onto a few rows or tied "
            f"values, or the data did not determine them all. Try k={max(k - 1, 1)}"
            + (", or covariance='tied' or 'diagonal'." if family.support.ndim and not family.support.discrete else ".")
        )
    return replace(found, method="em" if method in ("auto", "em", "elbo") else method)


def _by_sweeps(
    whole: Likelihood, family: Mixture, layout: Layout, start: Params | None, rng: np.random.Generator
) -> Attempt | None:
    k = len(family.components)
    tracks = _stages(whole, layout, k)
    first = tracks[0].sweeps.sample.chunks[0]
    count = int(np.clip(_RACE_BUDGET / (k * (len(first) + 500) * (layout.size + 25)), 4, 40 * k)) if k > 1 else 1
    if tracks[0].nat > 1:
        # Where the last stage is cheap, so should the race be; where it is dear, a better start repays itself.
        count = min(count, 3 + whole.sample.size // len(first) // 5 + 200 // layout.size)
    runs = race(tracks[0], _seeder(tracks[0], k, rng), count, 4 if count > 8 else 2, 4 if count > 8 else 2)
    coordinates, thetas = starting_points(replace(whole, sample=tracks[0].sweeps.sample))
    if start:
        given = coordinates.values(coordinates.placed(thetas[0], start))
        runs += tracks[0].advance([Run(layout.from_params(whole.fixed | given))], 10)
    for before, track in zip([None, *tracks], tracks, strict=False):
        ended = (
            _finished(track, before, runs, rng)
            if before or track is tracks[-1]
            else [(run, Ending.PEAK) for run in runs]
        )
        runs = [run for run, _ in ended]
    if not ended:
        return None
    best, ending = ended[0]
    may_hide = k > 1 and tracks[0].nat > 1 and not layout.is_positive
    if may_hide and (again := rescued(best, tracks[0], tracks[-1])):
        rival = _finished(tracks[-1], None, [again], rng)
        best, ending = (
            rival[0] if rival and rival[0][1] is Ending.PEAK and rival[0][0].value > best.value else (best, ending)
        )
    means = layout.to_params(best.state)
    keys = [np.ravel(next(iter(family.own(j, means).values())))[0] for j in range(k)]
    moments = best.state[_ordering(whole, keys)]
    params = layout.to_params(moments)
    shown = {p.name: params[p.name] + whole.offset_of(p) for p in whole.free}
    theta = coordinates.placed(
        thetas[0],
        {p.name: _inside(shown[p.name], p.link.high) if layout.is_positive else shown[p.name] for p in whole.free},
    )
    objective = MixtureObjective(whole, coordinates, tracks[-1].sweeps)
    is_redundant = _is_redundant(family, tracks[0].shares_and_logs(best)[0], first.frequencies)
    if ending is not Ending.PEAK and not is_redundant:
        return None
    if layout.is_positive:
        shown = {
            p.name: _snapped(shown[p.name], p.link.high) if p.name != "weights" else shown[p.name] for p in whole.free
        }
    climb = Climb(Ending.PEAK, [theta], list(best.history), impossible(0))
    return Attempt(whole, Ending.PEAK, best.value, shown, "em", objective, climb, is_redundant=is_redundant)


def _stages(whole: Likelihood, layout: Layout, k: int) -> list[LinearTrack]:
    """Tracks on ever more rows, ending with all of them."""
    sample, (sketch, is_faithful) = whole.sample, whole.sketch or (whole, False)
    tracks = [LinearTrack(Sweeps(layout, sketch.sample, k), sample.total)] if is_faithful else []
    rows, pilot = max(3000, 20 * k * sample.first.y[0].size), sample.pilot
    while not is_faithful and 3 * rows < pilot.size:
        stage = subsample(pilot, rows)
        tracks.append(LinearTrack(Sweeps(layout, stage, k, np.float64 if tracks else layout.rough_type), stage.size))
        rows *= 6
    if not (is_faithful or sample.is_held):
        tracks.append(LinearTrack(Sweeps(layout, pilot, k), pilot.size))
    return [*tracks, LinearTrack(Sweeps(layout, sample, k), sample.total)]


def _seeder(track: LinearTrack, k: int, rng: np.random.Generator) -> Seeder:
    (rows,), is_labels = track.sweeps.sample.chunks, isinstance(track.sweeps.layout, Indicators)
    return Seeder(track.sweeps.table[1:].T if is_labels else rows.y.reshape(len(rows), -1), rows.frequencies, k, rng)


def _finished(
    track: LinearTrack, before: LinearTrack | None, runs: list[Run], rng: np.random.Generator
) -> list[tuple[Run, Ending]]:
    """The runs of the stage `before`, taken to their peaks on this one while they could still win; best first."""
    total = track.sweeps.total
    finest = 1e-6 if track.sweeps.sample.size <= SMALL < total else 1e-4
    tolerance = min(2e-8 * total, finest) if track.nat == 1 else 0.05 * track.nat
    if before and runs:
        # Values on other rows are not comparable, so each stage has a history of its own.
        runs = [Run(run.state) for run in runs if run.value > runs[0].value - 15 * before.nat]
        runs = leaders(track.advance(runs, 2 if track.nat > 1 else 0), 3, track.nat) if len(runs) > 1 else runs
    ended: list[tuple[Run, Ending]] = []
    best = -math.inf
    for _ in range(3):
        for run in runs:
            floor = max((found.value for found, _ in ended), default=-math.inf)
            if not (before and track.nat == 1 and floor > -math.inf):
                ended.append(track.finish(run, tolerance, floor))
        survivors = leaders([run for run, _ in ended], 3, track.nat)
        if not runs or not before or (survivors and (track.nat == 1 or survivors[0].value < best + 3 * track.nat)):
            break
        leader = (survivors or runs)[0]
        if not track.sweeps.sample.is_held or (survivors and leader.state[:, 0].min() > 0.1 / len(leader.state)):
            break
        # What looked like a component on fewer rows has dwindled on these, so it is offered something else to do.
        best = survivors[0].value if survivors else -math.inf
        shares = _seeder(track, len(leader.state), rng).rearranged(*track.shares_and_logs(leader), 4)
        runs = heat(track, shares, 2, 1)[0]
    return [pair for run in survivors for pair in ended if pair[0] is run]


def _inside(value: Array, high: float) -> Array:
    return np.asarray(np.clip(value, 1e-10, high - 1e-10))


def _snapped(value: Array, high: float) -> Array:
    """A chance or rate that EM was driving to an edge, put on it."""
    return np.where(value < 1e-8, 0.0, np.where(value > high - 1e-8, high, value))


def _ordering(likelihood: Likelihood, keys: list[float]) -> list[int]:
    """The components that were specified alike, in their weights too, sorted among their own places."""
    assert isinstance(likelihood.family, Mixture)
    order = list(range(len(keys)))
    kinds = list(zip(likelihood.family.kinds, likelihood.fixed.get("weights", [None] * len(keys)), strict=True))
    for kind in set(kinds):
        places = [j for j, own in enumerate(kinds) if own == kind]
        for place, j in zip(places, sorted(places, key=keys.__getitem__), strict=True):
            order[place] = j
    return order


def _is_redundant(family: Mixture, shares: Array, weights: Array) -> bool:
    """Whether a component has no weight or is a copy of another, so that fewer would give the same mixture."""
    if not family.support.discrete and any(len(part.params) > 1 for part in family.components):
        # Beside a spike, that is a saddle and not a supremum.
        return False
    counts = shares @ weights
    profiles = np.sqrt(shares * weights / counts[:, None])
    affinity = profiles @ profiles.T - np.eye(len(counts))
    return bool(counts.min() < 1e-4 * min(1, counts.sum()) or affinity.max() > 1 - 1e-6)


def _by_weighted_fits(
    whole: Likelihood, family: Mixture, method: str, start: Params | None, rng: np.random.Generator
) -> Attempt | None:
    if family.shared or family.covariance == "spherical":
        raise ValueError(f"covariance={family.covariance!r} takes plain rows and EM, with nothing fixed or censored.")
    sketch, is_faithful = whole.sketch or (whole, True)
    k, chunks = len(family.components), sketch.sample.chunks
    track = GeneralTrack(sketch, sketch.sample.total if is_faithful else sketch.sample.size)
    weights = np.concatenate([chunk.frequencies for chunk in chunks])
    y = np.concatenate([as_if_exact(chunk, family.support, bulk(sketch.sample)).y for chunk in chunks]).reshape(
        len(weights), -1
    )
    runs = race(track, Seeder(_features(sketch, y), weights, k, rng), min(8 * k, 40) if k > 1 else 1, 2, 4)
    coordinates = track.objective.coordinates
    if start and runs:
        runs += track.advance([Run(coordinates.placed(runs[0].state, start))], 3)

    finished: list[Attempt] = []
    for run in runs:
        order = _ordering(
            whole, list(np.divide(*(track.shares_and_logs(run)[0] @ np.array([weights * y[:, 0], weights]).T).T))
        )
        theta = coordinates.placed(run.state, _permuted(coordinates.estimates(run.state), order))
        climb = ascend(track.objective, theta, method)
        shares = track.shares_and_logs(Run(climb.theta))[0]
        if climb.ending is Ending.IMPOSSIBLE or track.is_spurious(climb.theta, shares):
            continue
        inner = best_of(track.objective, [replace(climb, history=[*run.history[:-1], *climb.history])], method)

        def solve(face: Likelihood, given: Params | None, floor: float, inner: Attempt = inner) -> Attempt:
            return attempt(face, method, inner.estimates, thorough=False) if face.path else inner

        if _is_redundant(family, shares, weights):
            finished.append(replace(inner, ending=Ending.PEAK, is_redundant=True))
        elif found := best_regular(explore(sketch, solve)):
            finished.append(found)
    if not finished:
        return None
    best = max(finished, key=lambda found: found.value + 1e-6 * found.is_redundant)
    if sketch is whole:
        return best
    face = whole.following(best.face.path)
    if best.is_redundant and best.climb:
        objective = objective_for(face, coordinates)
        exact = best_of(objective, [ascend(objective, best.climb.theta, method)], method)
        return replace(exact, ending=Ending.PEAK, is_redundant=not exact.is_peak)
    exact = refined(best, face, method, is_faithful=is_faithful)
    return exact if exact.is_peak else None


def _features(likelihood: Likelihood, y: Array) -> Array:
    """What the starts cluster: the response, on a scale where it is roughly symmetric, and a few covariates."""
    if y.min() > 0 and y.max() > 100 * np.median(y):
        y = np.log(y)
    names = list(likelihood.predictors)[:1]
    covariates = [np.hstack([c.columns[name].dense[:6] for c in likelihood.sample.chunks]).T for name in names]
    return np.hstack([y, *covariates])


def _permuted(estimates: Params, order: list[int]) -> Params:
    """The estimates with component order[j] moved to place j."""
    moved = {}
    for key, value in estimates.items():
        head, _, rest = key.partition(".")
        if head.isdigit():
            moved[f"{order.index(int(head))}.{rest}"] = value
        elif rest:
            against_first = np.append(0.0, value)[order]
            moved[key] = against_first[1:] - against_first[0]
        else:
            moved[key] = value[order]
    return moved
