"""What a reader of a report should doubt."""

from yudo._errors import FitError
from yudo._results.fit import Fit
from yudo._results.posterior import Posterior
from yudo._results.ranking import Ranking, model_name

#: Beyond this many rows × parameters, a test of fit would keep a person waiting, and reject any model anyway.
_MOST_TESTED = 2e6


def doubts(result: Fit | Ranking | Posterior) -> list[str]:
    if isinstance(result, Posterior):
        return _of_posterior(result)
    return _of_ranking(result) + _of_fit(result.best) if isinstance(result, Ranking) else _of_fit(result)


def _of_ranking(ranking: Ranking) -> list[str]:
    gaps = (
        [gap - 2 * error for gap, error in ranking.behind] if ranking.behind else [gap - 2 for gap in ranking.delta_aic]
    )
    rivals = [model_name(fit.model) for fit, gap in zip(ranking.fits[1:], gaps[1:], strict=True) if gap < 0]
    found = ["A ranking says which of these models is best, not that any of them is right."]
    if rivals:
        found.append(
            f"The data hardly tell {model_name(ranking.best.model)} from {', '.join(rivals)}. Their tails may differ "
            "greatly, and the intervals here do not allow for that choice."
        )
    return found


def _of_fit(fit: Fit) -> list[str]:
    found = _of_gaps(fit.n_dropped)
    if not fit._has_aic:
        found.append("The network may have memorised some rows, so its samples are not anonymous.")
        return found + ["Training used up its budget, so more may do better."] * (fit.status == "budget")
    if fit.status == "boundary":
        found.append("The best model lies at an edge of its parameters, where a simpler one does as well.")
    if fit.loglik_kind not in ("exact", "quadrature"):
        found.append(f"The log-likelihood is an approximation ({fit.loglik_kind}).")
    if fit.n_obs < 15 * max(fit.n_params, 2):
        found.append(f"{fit.n_obs:,} observations are few for this model, so the intervals are rough.")
    if not fit._maximum.likelihood.has_effects:
        found.append("The intervals take the rows to be independent. Rows in time order or in groups often are not.")
    return _of_tests(fit) + found


def _of_tests(fit: Fit) -> list[str]:
    untested = ["The fit was not tested. Judge it from the plots."]
    if fit.n_obs * fit.n_params > _MOST_TESTED:
        return untested
    try:
        tests = [test for test in fit.gof(199).values() if test.df != 0]
    except (TypeError, ValueError, FitError):
        return untested
    figures = "; ".join(f"{test.name} p = {test.pvalue:.2g}" for test in tests)
    if any(test.pvalue < 0.05 for test in tests):
        return [f"The model does not fit exactly ({figures}). See in the plots whether the misfit matters."]
    return [f"Tests found no misfit ({figures}), but they say nothing of values beyond the data."] * bool(tests)


def _of_posterior(posterior: Posterior) -> list[str]:
    found = [f"The posterior is not reliable: {posterior.doubt}."] if posterior.doubt else []
    if posterior._arbitrary:
        found.append("Some priors are weak defaults, so the evidence cannot be used to compare models.")
    found.append("The posterior takes the model and the priors to be right. Try others, and see what changes.")
    return found + _of_gaps(posterior._subject.n_dropped)


def _of_gaps(count: int) -> list[str]:
    rows = f"{count:,} row was" if count == 1 else f"{count:,} rows were"
    return [f"{rows} left out for a missing value. That biases the result if values go missing for a reason."] * bool(
        count
    )
