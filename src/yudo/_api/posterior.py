"""`yudo.posterior` and `yudo.bayes_factor`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from yudo._api.lr_test import check_same_observations, observations_of
from yudo._errors import NEEDS_MEMORY, listing, suggestion
from yudo._inference.bayes.approximate import approximate
from yudo._inference.bayes.setup import native_target
from yudo._models import catalog
from yudo._models.bayes.conjugate import conjugate_posterior, variance_of_sd
from yudo._models.bayes.numpyro_target import NumPyroModel, NumPyroTarget
from yudo._models.bayes.priors import sized, split_priors
from yudo._models.binding import bind
from yudo._models.likelihood import Likelihood
from yudo._models.model import Model
from yudo._models.surveying import rows_for
from yudo._models.text import as_model
from yudo._numerics.arrays import quiet
from yudo._numerics.links import LOGIT, SOFTMAX
from yudo._results.posterior import BayesFactor, ExactPosterior, Posterior, SampledPosterior, Subject
from yudo._results.predictive import NumPyroSimulator, Simulator
from yudo._results.ranking import model_name
from yudo._results.report import count

_METHODS = ("auto", "exact", "elbo")


@quiet
def posterior(
    model: Model | NumPyroModel | str,
    y: Any = None,
    *,
    data: Any = None,
    weights: Any = None,
    priors: Mapping[str, Model | str] | None = None,
    missing: str = "raise",
    method: str = "auto",
    seed: int | None = 0,
) -> Posterior:
    """The posterior of a model's parameters: exact where the prior is conjugate, and otherwise through the ELBO.

    Args:
        model: A model with priors in its slots, as `Bernoulli(p=Beta(a=1, b=1))`; its text; or `from_numpyro(...)`.
        priors: Priors by the name of an estimate, such as `{"rate.x": Normal(mean=0, sd=1)}`. Any estimate without a
            prior gets a weak one, which the summary shows.
        method: "auto", "exact" or "elbo".

    The other arguments are those of `fit`. A result that is not `reliable` comes with an `UnreliableWarning`.
    """
    if method not in _METHODS:
        raise ValueError(f"There is no method {method!r} for a posterior. {suggestion(str(method), _METHODS)}")
    rng = np.random.default_rng(seed)
    if isinstance(model, NumPyroModel):
        if not (y is data is weights is priors is None) or method == "exact":
            raise ValueError("A NumPyro model holds its own data and priors, and has no exact posterior here.")
        traced = NumPyroTarget(model)
        subject = Subject(repr(model), NumPyroSimulator(traced))
        return SampledPosterior(subject, traced, approximate(traced, rng))
    if y is None:
        raise ValueError("posterior needs the observations, y, unless the model comes from from_numpyro.")

    model, given = split_priors(as_model(model), priors)
    if not model._family.has_own_starts:
        raise ValueError(
            f"There is no posterior for a {model._family.name} model. Write it in NumPyro, and use from_numpyro."
        )
    rows = rows_for([model], y, data, weights, missing)
    likelihood = bind(_with_all_categories(model, given, rows.y), rows)
    if not likelihood.free:
        raise ValueError(f"Every parameter of {model!r} is fixed, so there is nothing to infer.")
    title = f"{model_name(model)}, given {count(likelihood.sample.total)} observations"
    about = (
        None if rows.survey else observations_of(likelihood),
        getattr(likelihood.family, "labels", None),
        rows.n_dropped,
    )
    subject = Subject(title, Simulator(model, likelihood, rows), *about, rows.origin)
    if method != "elbo" and (exact := _exact(likelihood, given, subject)):
        return exact
    if method == "exact":
        raise ValueError(
            "These priors are not conjugate to this model, so it has no exact posterior. Use method='auto'."
        )
    if rows.survey:
        raise ValueError(f"A posterior that is not conjugate {NEEDS_MEMORY}")
    target = native_target(likelihood, given)
    return SampledPosterior(subject, target, approximate(target, rng))


def _with_all_categories(model: Model, priors: dict[str, Model], y: Any) -> Model:
    """A Dirichlet of k numbers says that codes 0, 1, 2… run up to k − 1, seen or not."""
    if not (isinstance(model, catalog.Categorical) and model.categories is None and isinstance(y, np.ndarray)):
        return model
    codes = range(np.size(getattr(priors.get("p"), "alpha", 0)))
    return catalog.Categorical(categories=codes) if len(codes) > 1 and np.isin(y, codes).all() else model


def _exact(likelihood: Likelihood, given: dict[str, Model], subject: Subject) -> Posterior | None:
    param = likelihood.free[0]
    if len(likelihood.free) > 1 or given.keys() - {param.name}:
        return None
    shape = (
        (len(subject.labels or likelihood.sample.first.y[0]),)
        if param.link is SOFTMAX and likelihood.family.built_in
        else ()
    )
    flat = catalog.Beta(1, 1) if param.link is LOGIT else catalog.Dirichlet(1) if shape else None
    if (prior := given.get(param.name, flat)) is None or (param.ndim and not shape):
        return None
    text, prior = prior._text("{:.4g}".format), sized(prior, param.name, shape)
    if not (law := conjugate_posterior(likelihood, prior)):
        return None
    # Bayes' rule holds at every value, so it gives the evidence from any one of them.
    at = law.expectation() if shape else law.quantile(0.5)
    at = at if param.link.holds(np.asarray(at)) else law.expectation()
    evidence = (
        likelihood.reduced.total({param.name: np.asarray(at) - likelihood.offset_of(param)})
        + prior.logpdf(at)
        - law.logpdf(at)
    )
    dist = {param.name: law} | ({"variance": variance} if (variance := variance_of_sd(law)) else {})
    return ExactPosterior(subject, dist, text, param.name not in given, float(evidence))


def bayes_factor(first: Posterior, second: Posterior) -> BayesFactor:
    """The ratio of two models' evidence for the same data. Every prior must be proper and your own."""
    for one in (first, second):
        if one._arbitrary:
            raise ValueError(
                f"A Bayes factor depends on how wide the priors are, however much data there is, and those of "
                f"{listing(one._arbitrary)} are default or improper. Give them priors that you believe."
            )
        if not one.reliable:
            raise ValueError(f"The evidence of {one._subject.title} cannot be trusted: {one.doubt}.")
    if (a := first._subject.observations) and (b := second._subject.observations):
        check_same_observations(a, b)
    return BayesFactor(
        first.log_evidence - second.log_evidence, math.hypot(first.log_evidence_se, second.log_evidence_se)
    )
