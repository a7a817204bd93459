"""The results of fitting a `VAE` or a `Diffusion`."""

import math
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn

import numpy as np

from yudo._data.examples import read_examples
from yudo._data.rows import Rows
from yudo._deep.diffusion import DiffusionLearner
from yudo._deep.layers import weight_count
from yudo._deep.layout import Layout
from yudo._deep.training import Trained, restored
from yudo._deep.vae import VAELearner
from yudo._errors import DataError, choice, listing, whole
from yudo._models.deep import VAE, Deep, Diffusion
from yudo._models.model import Seed
from yudo._numerics.arrays import Array, quiet
from yudo._numerics.lazy import cached_property
from yudo._results.fit import Fit
from yudo._results.report import Report, count, figure, jsonable
from yudo._results.saving import Saved
from yudo._results.streamed_scores import streamed_scores
from yudo._storage.values import NEEDS_ROWS, fields_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Multiplications to spend on each figure of a summary, a second or so; it is estimated from that many rows.
_SUMMARY_WORK = 1e11
_MOST_SAMPLES = 10**6
#: A latent is collapsed if its posterior mean varies less than this over the rows (Burda et al., 2016).
_IDLE_VARIANCE = 0.01


class Estimate(NamedTuple):
    mean: float
    se: float


def _refusal(what: str) -> Any:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise ValueError(f"A deep model has no {what}: its weights mean nothing singly. Use score and sample.")

    return refuse


class DeepFit(Fit):
    """A trained network. Figures for its rows are estimated on first use, from a fair sample of them."""

    model: Deep
    _learner: Any
    _has_aic = False
    _stored: ClassVar[tuple[str, ...]] = (
        *("status", "method", "history", "curves", "epochs", "seconds", "n_obs", "n_dropped"),
        *("_recoveries", "_origin"),
    )
    _maximum = property(_refusal("likelihood-ratio test"))
    stderr = vcov = vcov_names = property(_refusal("standard errors"))
    aic = bic = property(_refusal("AIC or BIC"))
    dist = property(_refusal("distribution in closed form"))
    confint = interval = sandwich = bootstrap = _refusal("intervals")
    predict, gof = _refusal("covariates to predict from"), _refusal("goodness-of-fit test")

    def __init__(self, model: Deep, trained: Trained, rows: Rows) -> None:
        self.model, self._learner, self._split, self._kept = model, trained.learner, trained.split, rows
        record, total = trained.record, len(rows.y) if rows.weights is None else float(rows.weights.sum())
        total = rows.survey.total if rows.survey else total
        self.status, self.method = "converged" if record.ending == "converged" else "budget", "elbo"
        #: The bound on the validation rows, in nats a row, at each check. The fit has the weights of the highest.
        self.history = record.validation
        #: For each check: the `step`, and the bound on the `training` and the `validation` rows.
        self.curves: dict[str, Any] = {
            "step": record.steps,
            "training": record.training,
            "validation": record.validation,
        }
        self.epochs, self.seconds, self._recoveries = trained.epochs, record.seconds, record.recoveries
        self._origin = rows.origin
        self.n_obs, self.n_dropped = int(total) if total % 1 == 0 else total, rows.n_dropped

    @property
    def _rows(self) -> Rows:
        if self._kept is None:
            raise ValueError(NEEDS_ROWS)
        return self._kept

    def _document(self) -> dict[str, Any]:
        settings = {k: True if callable(v) else v for k, v in self.model._settings.items() if k != "checkpoint"}
        return Saved._document(self) | {
            "settings": settings,
            "layout": fields_of(self._learner.layout),
            "weights": self.params,
            "figures": {name: list(estimate) for name, estimate in self._figures.items()},
        }

    def _restore(self, document: dict[str, Any], code: Any) -> None:
        settings = document["settings"]
        for name in [name for name in ("encoder", "decoder") if settings.get(name)]:
            if not isinstance(code, VAE) or getattr(code, name) is None:
                raise DataError(f"This VAE has its own {name}. Pass a model that has one: yudo.load(path, model).")
            settings[name] = getattr(code, name)
        self.model = (VAE if self._kind == "vae" else Diffusion)(**settings)
        self._learner = restored(self.model, Layout(**document["layout"]), document["weights"])
        self._figures = {name: Estimate(*pair) for name, pair in document["figures"].items()}

    @quiet
    def plot(self, kind: str = "auto", **options: Any) -> "Figure":
        """The training "history", a VAE's "latent" space, and "samples"; by default, all of them."""
        from yudo._results.pictures.deep import plot_deep

        return plot_deep(self, kind, **options)

    @property
    def params(self) -> dict[str, Array]:  # type: ignore[override]
        """The network's arrays, which `start=` takes to train on."""
        return dict(self._learner.weights())

    @property
    def n_params(self) -> int:
        return weight_count(self._learner.network.body)

    @property
    def likelihoods(self) -> dict[Any, str]:
        """The likelihood of each column; for images, of "pixels"."""
        layout = self._learner.layout
        names = ["pixels"] if layout.form.is_image else layout.form.names or range(layout.size)
        return dict(zip(names, layout.kinds, strict=False))

    def _coded(self, y: Any, data: Any, *, greys: bool = False) -> Array:
        layout = self._learner.layout
        rows = read_examples(y, data, None, like=layout.form)[0]
        layout.check(rows, greys=greys)
        return np.asarray(layout.coded(rows.y))

    def _usual_scores(self, x: Array, rng: np.random.Generator) -> Array:
        """For each row: the ELBO, and the best estimate of the log-likelihood."""
        raise NotImplementedError

    def _scores(self, rows: Rows) -> Array:
        self._learner.layout.check(rows)
        return self._usual_scores(self._learner.layout.coded(rows.y), np.random.default_rng(0))[:, 1]

    def _some(
        self, places: Array, weights: Array | None, most: float
    ) -> tuple[Array, Array | None, np.random.Generator]:
        """Up to `most` of these fitted rows, as training saw them."""
        rng = np.random.default_rng(0)
        if len(places) > (size := int(np.clip(most, 64, 2048))):
            chances = None if weights is None or np.ptp(weights) == 0 else weights / weights.sum()
            places, weights = rng.choice(places, size, replace=chances is not None, p=chances), None
        return self._learner.observed(self._learner.layout.coded(self._rows.y[places]), rng), weights, rng

    def _estimates(self, places: Array, weights: Array | None) -> list[Estimate]:
        x, weights, rng = self._some(places, weights, _SUMMARY_WORK / self._learner.scoring_work)
        scores = self._usual_scores(x, rng)
        means = np.average(scores, axis=0, weights=weights)
        errors = np.sqrt(np.average((scores - means) ** 2, axis=0, weights=weights) / max(len(x) - 1, 1))
        return [Estimate(float(mean), float(se)) for mean, se in zip(means, errors, strict=True)]

    @cached_property
    @quiet
    def _figures(self) -> dict[str, Estimate]:
        everywhere = self._estimates(np.arange(len(self._rows.y)), self._rows.weights)
        held = self._estimates(self._split.validation, self._split.validation_weights)
        return dict(zip(("elbo", "loglik", "validation_elbo", "validation"), everywhere + held, strict=True))

    @property
    def elbo(self) -> float:
        return self._figures["elbo"].mean * self.n_obs

    @property
    def loglik(self) -> float:  # type: ignore[override]
        """Of all the fitted rows, and so flattered by any overfitting. `validation` is fairer."""
        return self._figures["loglik"].mean * self.n_obs

    @property
    def loglik_se(self) -> float:  # type: ignore[override]
        return self._figures["loglik"].se * self.n_obs

    @property
    def validation(self) -> Estimate:
        """The mean `score` of the rows that were kept out of training, and its standard error."""
        return self._figures["validation"]

    @property
    def is_bound(self) -> bool:
        return True

    @quiet
    def bits_per_dim(self, y: Any, data: Any = None, **options: Any) -> float:
        """The mean cross-entropy of discrete rows, in bits for each value. The options are those of `score`."""
        if self._learner.layout.is_real.any():
            raise ValueError("Bits per dimension are for discrete data, such as uint8 pixels, not for densities.")
        return float(-self.score(y, data, **options).mean() / (self._learner.layout.size * math.log(2)))

    def _drawn(self, n: int, seed: Seed, **options: Any) -> Any:
        x = self._learner.draw(max(whole(n, "n", least=0), 1), np.random.default_rng(seed), **options)
        return self._learner.layout.written(x[:n])

    def _lines(self) -> list[tuple[str, Estimate]]:
        return [("ELBO", self._figures["validation_elbo"])]

    def _notes(self) -> list[str]:
        return []

    def to_dict(self) -> dict[str, Any]:
        names = "loglik loglik_kind loglik_se elbo n_params n_obs n_dropped method status epochs history likelihoods"
        values = {"model": repr(self.model)} | {name: getattr(self, name) for name in names.split()}
        return dict(jsonable(values | {"validation": self.validation.mean, "validation_se": self.validation.se}))

    @quiet
    def _report(self) -> Report:
        layout = self._learner.layout
        lines = self._lines()
        rows = [[name, figure(mean, se), figure(se) if se else ""] for name, (mean, se) in lines]
        by_kind: dict[str, list[Any]] = {}
        for name, kind in self.likelihoods.items():
            by_kind.setdefault(kind, []).append(name)
        kinds = "; ".join(kind + f" for {listing(names)}" * (len(by_kind) > 1) for kind, names in by_kind.items())
        spent = f"{self.epochs:,.3g} epochs" if self.epochs < 100 else f"{self.epochs:,.0f} epochs"
        notes = [
            f"{self.n_params:,} weights. Likelihood: {kinds}.",
            f"Converged after {spent} ({self.seconds:.0f} s): the validation rows stopped improving."
            if self.status == "converged"
            else f"Budget: stopped after {spent} ({self.seconds:.0f} s). More epochs= or seconds= may do better.",
        ]
        if layout.has_pixels:
            notes.insert(0, f"At most {-self.validation.mean / (layout.size * math.log(2)):.3f} bits/dim.")
        if self._recoveries:
            notes.append(
                f"Training diverged {self._recoveries} time(s), and went on from its best weights more slowly."
            )
        if self.n_dropped:
            notes.append(f"{self.n_dropped:,} row{'s' * (self.n_dropped > 1)} with missing values left out.")
        title = f"{repr(self.model).removesuffix('()')} fitted to {self._observations()}"
        return Report(title, ["validation rows", "nats a row", "std. error"], rows, notes + self._notes())

    def _observations(self) -> str:
        return f"{count(self.n_obs)} observations"

    def __repr__(self) -> str:
        return f"<Fit of {self.model!r}: validation bound {max(self.history):.6g} a row, {self.status}>"


def _effort(samples: int | None, usual: int) -> int:
    return usual if samples is None else whole(samples, "samples", _MOST_SAMPLES)


class VAEFit(DeepFit):
    _learner: VAELearner
    loglik_kind = "importance"
    _kind = "vae"
    _stored = (*DeepFit._stored, "_latents")

    def _usual_scores(self, x: Array, rng: np.random.Generator) -> Array:
        return self._learner.scores(x, self._learner.usual_samples, rng)

    @quiet
    def score(
        self, y: Any, data: Any = None, *, kind: str = "importance", samples: int | None = None, seed: Seed = 0
    ) -> Array:
        """Each row's log-likelihood by importance sampling with `samples` draws or, with `kind="elbo"`, its bound."""
        if (streamed := streamed_scores(self, self.model, y, data, kind=kind, samples=samples, seed=seed)) is not None:
            return streamed  # type: ignore[no-any-return]
        is_elbo = choice(kind, "kind", ("importance", "elbo")) == "elbo"
        effort = _effort(samples, 64 if is_elbo else self._learner.usual_samples)
        return self._learner.scores(self._coded(y, data), effort, np.random.default_rng(seed))[:, 0 if is_elbo else 1]

    @quiet
    def elbo_terms(self, y: Any, data: Any = None, *, samples: int | None = None, seed: Seed = 0) -> dict[str, Array]:
        """Each row's `reconstruction` and `kl`. The ELBO is the first less the second."""
        kl = _divergences(*self._learner.encode(self._coded(y, data))).sum(axis=1)
        return {"reconstruction": self.score(y, data, kind="elbo", samples=samples, seed=seed) + kl, "kl": kl}

    @quiet
    def encode(self, y: Any, data: Any = None, *, sd: bool = False) -> Any:
        """The mean of q(z | y) for each row; with `sd`, the pair of that and its sd."""
        found = self._learner.encode(self._coded(y, data, greys=True))
        return found if sd else found[0]

    @quiet
    def decode(self, z: Any) -> Any:
        """The centre of p(y | z) for each row of z: a probability for 0 and 1, and the likeliest of labels."""
        z = np.atleast_2d(np.asarray(z, float))
        if z.shape[1:] != (self._learner.latent,) or not len(z) or not np.isfinite(z).all():
            raise DataError(f"z must be rows of {self._learner.latent} finite numbers, but its shape is {z.shape}.")
        return self._learner.layout.written(self._learner.decode(z, None), drawn=False)

    @quiet
    def sample(self, n: int, seed: Seed = None) -> Any:  # type: ignore[override]
        """n new rows, as the kind of array or table that was fitted."""
        return self._drawn(n, seed)

    @cached_property
    @quiet
    def _latents(self) -> dict[str, Array]:
        x, weights, _ = self._some(self._split.validation, self._split.validation_weights, math.inf)
        mean, sd = self._learner.encode(x)
        spread = np.average((mean - np.average(mean, 0, weights)) ** 2, 0, weights)
        return {"kl": np.average(_divergences(mean, sd), 0, weights), "variance": spread}

    @property
    def collapsed(self) -> list[int]:
        """The latents that the rows hardly move, and that so carry nothing."""
        return np.flatnonzero(self._latents["variance"] < _IDLE_VARIANCE).tolist()

    def _lines(self) -> list[tuple[str, Estimate]]:
        elbo, kl = self._figures["validation_elbo"], float(self._latents["kl"].sum())
        parts = [("  reconstruction", Estimate(elbo.mean + kl, 0)), ("  less KL", Estimate(kl, 0))]
        return [("log-likelihood (importance)", self.validation), ("ELBO", elbo), *parts]

    def _notes(self) -> list[str]:
        idle, latent = len(self.collapsed), self._learner.latent
        meaning = "the columns are modelled as independent" if idle == latent else f"latent={latent - idle} would do"
        return [f"{idle} of {latent} latents have collapsed, and say nothing of the rows: {meaning}."] * bool(idle)


def _divergences(mean: Array, sd: Array) -> Array:
    return np.asarray((mean**2 + sd**2 - 1) / 2 - np.log(sd))


class DiffusionFit(DeepFit):
    _learner: DiffusionLearner
    loglik_kind = "elbo"
    _kind = "diffusion"

    @property
    def is_bound(self) -> bool:
        return not self._learner.layout.is_real.all()

    def _usual_scores(self, x: Array, rng: np.random.Generator) -> Array:
        return np.column_stack([self._learner.terms(x, self._learner.usual_samples, rng).sum(axis=1)] * 2)

    def _scores(self, rows: Rows) -> Array:
        if self.is_bound:
            return super()._scores(rows)
        return self._learner.flow(np.asarray(rows.y), None, np.random.default_rng(0))

    @quiet
    def score(
        self, y: Any, data: Any = None, *, kind: str = "auto", samples: int | None = None, seed: Seed = 0
    ) -> Array:
        """Each row's log density under the probability flow or, with `kind="elbo"` or for discrete data, the bound.

        `samples` is the number of noise levels for the bound, or of probes for the flow of more than 32 columns.
        """
        if (streamed := streamed_scores(self, self.model, y, data, kind=kind, samples=samples, seed=seed)) is not None:
            return streamed  # type: ignore[no-any-return]
        if choice(kind, "kind", ("auto", "flow", "elbo")) == "flow" and self.is_bound:
            raise ValueError("The probability flow gives a density, but these data are discrete. Use kind='elbo'.")
        if kind == "elbo" or self.is_bound:
            return np.asarray(sum(self.elbo_terms(y, data, samples=samples, seed=seed).values()))
        probes = None if samples is None else _effort(samples, 0)
        return self._learner.flow(self._coded(y, data), probes, np.random.default_rng(seed))

    @quiet
    def elbo_terms(self, y: Any, data: Any = None, *, samples: int | None = None, seed: Seed = 0) -> dict[str, Array]:
        """Each row's `prior`, `diffusion` and `reconstruction` terms, which sum to its bound."""
        effort = _effort(samples, self._learner.usual_samples)
        terms = self._learner.terms(self._coded(y, data), effort, np.random.default_rng(seed))
        return dict(zip(("prior", "diffusion", "reconstruction"), terms.T, strict=True))

    @quiet
    def sample(self, n: int, seed: Seed = None, *, method: str = "ancestral", steps: int | None = None) -> Any:  # type: ignore[override]
        """n new rows, by 256 "ancestral" steps or 24 "deterministic" ones, as the kind of array or table fitted."""
        usual = 256 if choice(method, "method", ("ancestral", "deterministic")) == "ancestral" else 24
        return self._drawn(n, seed, method=method, steps=usual if steps is None else whole(steps, "steps", 10**5))
