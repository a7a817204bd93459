"""Censored data, regression and users' own likelihoods against the tools made for each."""

import numpy as np
import pandas as pd
from scipy import special
from timing import Table, best_time, peer_time

import yudo


def _covariates(rows, columns, rng):
    """Correlated columns in different units, a linear predictor with sd near 1, and the formula."""
    x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    signal = x @ rng.normal(size=columns) / np.sqrt(1.25 * columns)
    frame = pd.DataFrame(x * rng.uniform(0.5, 3, columns) + rng.normal(size=columns)).add_prefix("x")
    return frame, signal, "~ " + " + ".join(frame.columns)


def _fastest(table, work, ours, peers):
    """`peers` maps each name to its work, and to the log-likelihood of what that returns."""
    seconds, fit = best_time(ours, 2)
    timed = {name: peer_time(run, 2) for name, (run, _) in peers.items()}
    name = min(timed, key=lambda name: timed[name][0])
    table.row(f"{work}; {name}", seconds, timed[name][0], fit.loglik - peers[name][1](timed[name][1]))


def censored():
    import lifelines
    import surpyval

    table = Table("Right-censored Weibull")
    for rows in (200, 10**6):
        rng = np.random.default_rng(rows)
        life, limit = 100 * rng.weibull(1.7, rows), rng.uniform(0, 250, rows)
        time, event = np.minimum(life, limit), life <= limit
        y = yudo.Censored.right(time, event)
        peers = {
            "SurPyval": (
                lambda t=time, e=event: surpyval.Weibull.fit(t, c=1 - e),
                lambda found, y=y: yudo.Weibull(found.params[1], found.params[0]).loglik(y),
            ),
            "lifelines": (lambda t=time, e=event: lifelines.WeibullFitter().fit(t, e), lambda f: f.log_likelihood_),
        }
        _fastest(table, f"{rows:,} rows", lambda t=time, e=event: yudo.fit("weibull", yudo.Censored.right(t, e)), peers)


def glm():
    from glum import GeneralizedLinearRegressor
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    table, rng = Table("Generalised linear models, 10⁶ × 20, from a data frame"), np.random.default_rng(1)
    x, signal, formula = _covariates(10**6, 20, rng)
    cases = (
        ("Logistic", yudo.Bernoulli, special.expit, "binomial", LogisticRegression(C=np.inf, solver="newton-cholesky")),
        ("Poisson", yudo.Poisson, np.exp, "poisson", PoissonRegressor(alpha=0, solver="newton-cholesky")),
    )
    for work, model, inverse_link, family, estimator in cases:
        y = model(inverse_link(signal)).sample(1, rng)[0]

        def loglik(found, model=model, inverse_link=inverse_link, y=y):
            return model(inverse_link(x.to_numpy() @ found.coef_.ravel() + found.intercept_)).loglik(y)

        peers = {
            "glum": (lambda y=y, family=family: GeneralizedLinearRegressor(family=family, alpha=0).fit(x, y), loglik),
            "scikit-learn": (lambda y=y, estimator=estimator: estimator.fit(x, y), loglik),
        }
        _fastest(table, work, lambda model=model, y=y: yudo.fit(model(formula), y, data=x), peers)


def regression():
    import lifelines
    import statsmodels.api as sm

    table, rng = Table("Other regressions, 10⁵ × 10"), np.random.default_rng(2)
    x, signal, formula = _covariates(10**5, 10, rng)
    design = sm.add_constant(x)

    def statsmodels(build):
        """Each of its optimisers, run to convergence."""
        return {
            f"statsmodels ({method})": (lambda m=method: build().fit(method=m, maxiter=1000, disp=0), _converged_llf)
            for method in ("bfgs", "newton")
        }

    counts = yudo.NegativeBinomial(np.exp(1 + signal / 2), 2).sample(1, rng)[0]
    peers = statsmodels(lambda: sm.NegativeBinomial(counts, design))
    _fastest(table, "Negative binomial", lambda: yudo.fit(yudo.NegativeBinomial(formula), counts, data=x), peers)

    inflated = yudo.ZeroInflated(yudo.Poisson(np.exp(1 + signal / 2)), special.expit(x.x0 / 3 - 1)).sample(1, rng)[0]
    model = yudo.ZeroInflated(yudo.Poisson(formula), "~ x0")
    peers = statsmodels(lambda: sm.ZeroInflatedPoisson(inflated, design, exog_infl=design[["const", "x0"]]))
    _fastest(table, "Zero-inflated Poisson", lambda: yudo.fit(model, inflated, data=x), peers)

    life, limit = np.exp(3 + signal / 2) * rng.weibull(1.5, len(x)), rng.uniform(0, 80, len(x))
    frame = x.assign(time=np.minimum(life, limit), event=life <= limit)
    peers = {
        "lifelines": (lambda: lifelines.WeibullAFTFitter().fit(frame, "time", "event"), lambda f: f.log_likelihood_)
    }
    y = yudo.Censored.right("time", "event")
    _fastest(table, "Censored Weibull", lambda: yudo.fit(yudo.Weibull(scale=formula), y, data=frame), peers)


def _converged_llf(found):
    return found.llf if found.mle_retvals["converged"] else np.nan


def two_peaks(y, share, first, narrow, second, wide):
    one = share / narrow * np.exp(-0.5 * ((y - first) / narrow) ** 2)
    other = (1 - share) / wide * np.exp(-0.5 * ((y - second) / wide) ** 2)
    return np.log(one + other) - 0.5 * np.log(2 * np.pi)


def custom():
    from iminuit import Minuit

    table, rng = Table("A five-parameter `Custom` with standard errors, 10⁶ rows"), np.random.default_rng(3)
    y = np.where(rng.random(10**6) < 0.3, rng.normal(5, 0.6, 10**6), rng.normal(8, 2, 10**6))
    start = {"share": 0.5, "first": 4.0, "narrow": 1.0, "second": 9.0, "wide": 1.5}

    def ours():
        declared = {name: yudo.Real(start[name]) for name in ("first", "second")}
        declared |= {name: yudo.Positive(start[name]) for name in ("narrow", "wide")}
        fit = yudo.fit(yudo.Custom(two_peaks, share=yudo.Interval(0, 1, start["share"]), **declared), y)
        assert all(fit.stderr.values())
        return fit

    def theirs():
        minuit = Minuit(lambda *values: -two_peaks(y, *values).sum(), *start.values(), name=list(start))
        minuit.errordef = Minuit.LIKELIHOOD
        minuit.limits["share"] = (0, 1)
        minuit.limits["narrow", "wide"] = (0, None)
        return minuit.migrad().hesse()

    _fastest(table, "Two overlapping peaks", ours, {"iminuit": (theirs, lambda minuit: -minuit.fval)})


SECTIONS = [censored, glm, regression, custom]
