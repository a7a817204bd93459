"""The result of `yudo.posterior`."""

import itertools
import math
import warnings
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from yudo._data.rows import read_rows
from yudo._errors import whole
from yudo._inference.bayes.approximate import Approximation
from yudo._inference.profile import allowed_drop
from yudo._models.bayes.numpyro_target import NumPyroModel, NumPyroTarget
from yudo._models.bayes.target import Target
from yudo._models.binding import needed_columns
from yudo._models.catalog import Beta
from yudo._models.model import Model, Seed
from yudo._numerics.arrays import Array, Numbers, Params, plain, quiet
from yudo._results.predictive import NumPyroSimulator, Simulator
from yudo._results.ranking import model_name
from yudo._results.report import Report, Reported, figure, jsonable
from yudo._results.saving import Saved, without_rows
from yudo._results.streamed_scores import streamed_scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LINES = 40


class UnreliableWarning(UserWarning):
    """A posterior could not be computed accurately."""


@dataclass(frozen=True)
class Subject:
    """What a posterior is of."""

    title: str
    #: From the parameters and the points of some draws, new rows of `data`, and a generator: new observations.
    simulate: Simulator | NumPyroSimulator
    #: The same for any two models of the same observations; None where that cannot be told.
    observations: tuple[Any, ...] | None = None
    labels: tuple[Any, ...] | None = None
    n_dropped: int = 0
    #: As in `Rows`.
    origin: dict[str, Any] = field(default_factory=dict)


class Posterior(Saved):
    """The distribution of a model's parameters given the data. Print it to see how far it can be trusted."""

    #: Dicts by parameter.
    mean: Params
    sd: Params
    #: The exact distribution of each parameter, where the posterior is conjugate.
    dist: dict[str, Model]
    #: The prior of each parameter, in words.
    priors: dict[str, str]
    #: log p(y), its Monte Carlo error, and the lower bound on it that q reaches.
    log_evidence: float
    log_evidence_se: float
    elbo: float
    #: The Pareto shape of the importance weights; 0 for an exact posterior.
    khat: float
    #: "exact", "elbo", "heavier tails" or "tempering".
    method: str
    #: Why the result cannot be trusted, or None.
    doubt: str | None
    _subject: Subject
    _arbitrary: list[str]
    _stored: ClassVar[tuple[str, ...]] = (
        *("mean", "sd", "dist", "priors", "log_evidence", "log_evidence_se", "elbo", "khat", "method", "doubt"),
        "_arbitrary",
    )

    @property
    def reliable(self) -> bool:
        return self.doubt is None

    @property
    def gap(self) -> float:
        """`log_evidence` less `elbo`: the KL divergence of q from the posterior."""
        return self.log_evidence - self.elbo

    def _quantiles(self, name: str, levels: Array) -> Array:
        raise NotImplementedError

    def _draw(self, n: int, rng: np.random.Generator) -> tuple[Params, Array | None]:
        raise NotImplementedError

    @quiet
    def interval(self, level: float = 0.95) -> dict[str, tuple[Numbers, Numbers]]:
        """Central credible intervals, `{name: (low, high)}`."""
        allowed_drop(level)
        ends = {name: self._quantiles(name, np.array([1 - level, 1 + level]) / 2) for name in self.mean}
        return {name: (plain(low), plain(high)) for name, (low, high) in ends.items()}

    def _generator(self, seed: Seed) -> np.random.Generator:
        """The same seed gives unrelated draws from different posteriors, so that comparing them is fair."""
        if not isinstance(seed, int | np.integer):
            return np.random.default_rng(seed)
        numbers = np.concatenate([[self.log_evidence], *map(np.ravel, self.mean.values())])
        return np.random.default_rng([seed, zlib.crc32(numbers.astype(np.float32).tobytes())])

    @quiet
    def sample(self, n: int, seed: Seed = None) -> Params:
        """n draws of every parameter."""
        return self._draw(n, self._generator(seed))[0]

    @quiet
    def predictive(self, n: int, data: Any = None, seed: Seed = None) -> Any:
        """n new observations, each from its own draw of the parameters; with `data`, n for each of its rows."""
        rng = self._generator(seed)
        return self._subject.simulate(*self._draw(n, rng), data, rng)

    @quiet
    def score(self, y: Any, data: Any = None, *, samples: int = 4000) -> Array:
        """The log posterior predictive density of each row on its own, estimated from `samples` draws."""
        if not isinstance(own := self._subject.simulate, Simulator):
            raise ValueError("A NumPyro model holds its own data, so it cannot score other rows.")
        if (streamed := streamed_scores(self, own.model, y, data, samples=samples)) is not None:
            return streamed  # type: ignore[no-any-return]
        rows, rng = read_rows(y, data, None, needed_columns(own.model)), self._generator(0)
        return own.scores(self._even_draws(whole(samples, "samples", 10**6), rng), rows, rng)

    def _even_draws(self, n: int, rng: np.random.Generator) -> Params:
        """Draws for averaging over."""
        return self._draw(n, rng)[0]

    @quiet
    def plot(self, names: Iterable[str] | str | None = None) -> "Figure":
        """Prior, likelihood and posterior on one axis, for the first nine parameters or those in `names`."""
        from yudo._results.pictures.posteriors import plot_posterior

        return plot_posterior(self, names)

    def _document(self) -> dict[str, Any]:
        from yudo._storage.values import fields_of

        subject = fields_of(self._subject) | {"simulate": None}
        if isinstance(own := self._subject.simulate, Simulator):
            model = without_rows(own.model, own.likelihood.per_row)
            title = self._subject.title.replace(model_name(own.model), model_name(model))
            subject |= {"simulate": [model, own.likelihood], "title": title}
        return super()._document() | {"subject": subject}

    def _restore(self, document: dict[str, Any], code: Any) -> None:
        if own := document["subject"].pop("simulate"):
            self._subject = Subject(simulate=Simulator(own[0], own[1], None), **document["subject"])
            return
        target = NumPyroTarget(code) if isinstance(code, NumPyroModel) else None
        self._subject = Subject(simulate=NumPyroSimulator(target), **document["subject"])

    def to_arviz(self, draws: int = 4000, seed: Seed = 0) -> Any:
        """The posterior as ArviZ's `InferenceData`, in one chain of independent draws. Needs the extra `arviz`."""
        import arviz

        return arviz.from_dict(posterior={name: value[None] for name, value in self.sample(draws, seed).items()})

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values that strict JSON can hold."""
        names = (
            "mean",
            "sd",
            "priors",
            "elbo",
            "log_evidence",
            "log_evidence_se",
            "khat",
            "reliable",
            "doubt",
            "method",
        )
        values = {"model": self._subject.title} | {name: getattr(self, name) for name in names}
        values |= {"interval": self.interval(), "n_dropped": self._subject.n_dropped}
        return dict(jsonable(values | ({"categories": self._subject.labels} if self._subject.labels else {})))

    @quiet
    def _report(self) -> Report:
        entries = ((name, place) for name, value in self.mean.items() for place in np.ndindex(np.shape(value)))
        shown, rows, labels = list(itertools.islice(entries, _MOST_LINES)), [], self._subject.labels
        ends = {name: self._quantiles(name, np.array([0.025, 0.975])) for name in dict(shown)}
        for name, place in shown:
            index = labels[place[0] + ("." in name)] if labels and place else ", ".join(map(str, place))
            mean, sd, low, high = (float(np.asarray(v)[place]) for v in (self.mean[name], self.sd[name], *ends[name]))
            prior = self.priors.get(name, "") if not any(place) else ""
            rows.append(
                [
                    f"{name}[{index}]" if place else name,
                    prior,
                    figure(mean, sd),
                    figure(sd),
                    f"{figure(low, sd)} to {figure(high, sd)}",
                ]
            )
        if self.method == "exact":
            notes = [f"log evidence {self.log_evidence:,.3f}. The posterior is exact."]
        else:
            notes = [
                f"log evidence {self.log_evidence:,.3f} ± {self.log_evidence_se:.2g}, ELBO {self.elbo:,.3f}, "
                f"gap {self.gap:.3f}, Pareto k̂ {self.khat:.2f}; method: {self.method}",
                f"NOT RELIABLE: {self.doubt}." if self.doubt else "Reliable: every check of its accuracy passed.",
            ]
        if (hidden := sum(map(np.size, self.mean.values())) - len(rows)) > 0:
            notes.append(f"{hidden:,} more are in .mean and .sd.")
        if self._subject.n_dropped:
            notes.append(f"{self._subject.n_dropped:,} rows with missing values left out.")
        return Report(
            f"Posterior of {self._subject.title}", ["", "prior", "mean", "sd", "95% interval"], rows, notes, 2
        )


class ExactPosterior(Posterior):
    _kind = "exact posterior"
    _stored = (*Posterior._stored, "_name", "_margins")

    def __init__(
        self, subject: Subject, dist: dict[str, Model], prior: str, is_default: bool, log_evidence: float
    ) -> None:
        self._name, law = next(iter(dist.items()))
        self._subject, self.dist, self.priors = subject, dist, {self._name: prior + " (default)" * is_default}
        self._arbitrary = [self._name] * is_default
        self._margins = law
        if law._family.support.ndim:
            self._margins = Beta(law.alpha, np.maximum(law.alpha.sum() - law.alpha, 1e-300))
        self.mean, self.sd = {self._name: law.expectation()}, {self._name: plain(np.sqrt(self._margins.variance()))}
        self.log_evidence = self.elbo = log_evidence
        self.log_evidence_se, self.khat, self.method, self.doubt = 0.0, 0.0, "exact", None

    def _quantiles(self, name: str, levels: Array) -> Array:
        return np.asarray(self._margins.quantile(levels.reshape(-1, *[1] * np.ndim(self.mean[name]))))

    def _draw(self, n: int, rng: np.random.Generator) -> tuple[Params, Array | None]:
        return {self._name: self.dist[self._name].sample(n, rng)}, None

    @property
    def _is_of_labels(self) -> bool:
        """One label's predictive chances are the posterior means, which spares a draw of all of them for each."""
        return bool(self._subject.labels and np.ndim(self.mean[self._name]))

    def _even_draws(self, n: int, rng: np.random.Generator) -> Params:
        if self._is_of_labels:
            return {self._name: np.broadcast_to(self.mean[self._name], (1, len(self.mean[self._name])))}
        if np.ndim(self.mean[self._name]):
            return super()._even_draws(n, rng)
        return {self._name: self._quantiles(self._name, (np.arange(n) + 0.5) / n)}

    @quiet
    def predictive(self, n: int, data: Any = None, seed: Seed = None) -> Any:
        if not self._is_of_labels:
            return super().predictive(n, data, seed)
        means = np.broadcast_to(self.mean[self._name], (n, len(self.mean[self._name])))
        return self._subject.simulate({self._name: means}, None, data, self._generator(seed))


class SampledPosterior(Posterior):
    _kind = "posterior"
    _stored = (*Posterior._stored, "_values", "_weights", "_points")

    def __init__(self, subject: Subject, target: Target, found: Approximation) -> None:
        self._subject, self.priors, self._arbitrary, self.dist = subject, target.priors, target.arbitrary, {}
        counts = found.draws.weights > 1e-100
        self._weights = found.draws.weights[counts]
        # Only a NumPyro model is simulated from its coordinates.
        self._points = found.draws.points[counts, : None if isinstance(target, NumPyroTarget) else 0]
        self._take({name: value[counts] for name, value in found.values.items()})
        self.log_evidence, self.log_evidence_se = found.draws.log_evidence, found.draws.log_evidence_se
        self.elbo, self.khat, self.method, self.doubt = found.elbo, found.khat, found.method, found.doubt
        if self.doubt:
            warnings.warn(f"The posterior is not reliable: {self.doubt}.", UnreliableWarning, stacklevel=4)

    def _document(self) -> dict[str, Any]:
        """A deterministic site with a value for each row would give the rows away, so the model must make it again."""
        document, own = super()._document(), self._subject.simulate
        if isinstance(own, NumPyroSimulator) and own.target:
            hidden = [k for k in self.mean if k not in self.priors and own.target.lengths & {*np.shape(self.mean[k])}]
            for part in ("mean", "sd", "values"):
                document[part] = {name: value for name, value in document[part].items() if name not in hidden}
        return document

    def _restore(self, document: dict[str, Any], code: Any) -> None:
        super()._restore(document, code)
        if isinstance(own := self._subject.simulate, NumPyroSimulator) and own.target:
            self._take({name: self._values.get(name, made) for name, made in own.target.values(self._points).items()})

    def _take(self, values: Params) -> None:
        self._values = values
        self.mean = {name: plain(np.tensordot(self._weights, value, 1)) for name, value in values.items()}
        squares = {name: np.tensordot(self._weights, (v - self.mean[name]) ** 2, 1) for name, v in values.items()}
        self.sd = {name: plain(np.sqrt(square)) for name, square in squares.items()}

    def _quantiles(self, name: str, levels: Array) -> Array:
        return np.asarray(np.quantile(self._values[name], levels, axis=0, weights=self._weights, method="inverted_cdf"))

    def _draw(self, n: int, rng: np.random.Generator) -> tuple[Params, Array | None]:
        picked = rng.choice(len(self._weights), n, p=self._weights / self._weights.sum())
        return {name: value[picked] for name, value in self._values.items()}, self._points[picked]


@dataclass(frozen=True, repr=False)
class BayesFactor(Reported):
    """How many times more probable the data are under the first model than under the second."""

    log: float
    log_se: float

    @property
    def value(self) -> float:
        return math.exp(self.log) if self.log < 700 else math.inf

    def __float__(self) -> float:
        return self.value

    def _report(self) -> Report:
        return Report(f"Bayes factor {figure(self.value)} (log {self.log:.3f} ± {self.log_se:.2g})", [], [])
