"""The user's own likelihood, and the scikit-learn estimator."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from specimens import is_close

import yudo
from yudo import Custom, Interval, Positive, Real, Simplex
from yudo.sklearn import Estimator


def assert_same(custom, built_in):
    assert is_close(custom.loglik, built_in.loglik, 0, 1e-5)
    assert (custom.n_params, custom.status) == (built_in.n_params, built_in.status)
    for name, error in built_in.stderr.items():
        assert np.all(np.abs(custom.params[name] - built_in.params[name]) < 1e-3 * error)
        assert is_close(custom.stderr[name], error, 1e-3)
        assert np.all(np.abs(np.subtract(custom.confint()[name], built_in.confint()[name])) < 3e-3 * error)


def gamma(y, shape, scale):
    return stats.gamma.logpdf(y, shape, scale=scale)


def jax_gamma(y, shape, scale):
    import jax.numpy as jnp
    from jax.scipy.special import gammaln

    return (shape - 1) * jnp.log(y) - y / scale - shape * jnp.log(scale) - gammaln(shape)


@pytest.mark.parametrize("size", [60, 30_000])
@pytest.mark.parametrize(("function", "backend"), [(gamma, "numpy"), (jax_gamma, "jax")])
def test_a_copy_of_a_built_in_family_gives_its_results(function, backend, size):
    y, weights = yudo.Gamma(3, 2e4).sample(size, seed=0), np.arange(size) % 3
    custom = yudo.fit(Custom(function, backend=backend, shape=Positive(1.0), scale=Positive(1.0)), y, weights=weights)
    built_in = yudo.fit("gamma", y, weights=weights)
    assert_same(custom, built_in)
    assert is_close(custom.score(y), built_in.score(y), 1e-4)
    assert is_close(custom.interval(lambda d: d.shape * d.scale), built_in.interval(lambda d: d.expectation()), 1e-4)
    assert is_close(custom.sandwich().vcov, built_in.sandwich().vcov, 1e-3)
    assert "Custom" in str(custom)


def test_jax_leaves_its_global_precision_alone_and_takes_built_in_densities():
    import jax

    y = yudo.Weibull(2, 3).sample(100, seed=0)
    model = Custom(
        lambda y, shape, scale: yudo.Weibull(shape, scale).logpdf(y), backend="jax", shape=Positive(), scale=Positive()
    )
    assert is_close(yudo.fit(model, y).loglik, yudo.fit("weibull", y).loglik)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(("mean", "sd"), [(3e-9, 1e-9), (5e6, 2e5), (1e4, 0.01)])
def test_real_parameters_may_have_any_units(mean, sd):
    y = yudo.Normal(mean, sd).sample(100, seed=0)
    model = Custom(lambda y, mean, sd: stats.norm.logpdf(y, mean, sd), mean=Real(0.0), sd=Positive(1.0))
    assert_same(yudo.fit(model, y), yudo.fit("normal", y))


def test_simplex_and_interval():
    y = np.array([0] * 10 + [1] * 25 + [2] * 5)
    assert_same(yudo.fit(Custom(lambda y, p: np.log(p[y.astype(int)]), p=Simplex(3)), y), yudo.fit("categorical", y))
    coin = Custom(lambda y, p: stats.bernoulli.logpmf(y, p), p=Interval(0, 1))
    assert_same(yudo.fit(coin, y == 1), yudo.fit("bernoulli", y == 1))
    edge = yudo.fit(coin, [0] * 40)
    assert (edge.status, edge.params, edge.stderr) == ("boundary", {"p": 0}, {"p": None})
    assert is_close(edge.confint()["p"], yudo.fit("bernoulli", [0] * 40).confint()["p"], 1e-4)


def test_covariates_by_name_by_array_and_by_formula():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y, design = rng.poisson(np.exp(0.5 + x / 3)), np.column_stack([np.ones_like(x), x])
    want = yudo.fit(yudo.Poisson("~ x"), y, data={"x": x})
    models = [
        Custom(lambda y, b, x: stats.poisson.logpmf(y, np.exp(b[0] + b[1] * x)), b=Real([0, 0])),
        Custom(lambda y, b, z: stats.poisson.logpmf(y, np.exp(b[0] + b[1] * z)), b=Real([0, 0]), z="x"),
        Custom(lambda y, b, rows: stats.poisson.logpmf(y, np.exp(rows @ b)), b=Real([0, 0]), rows=design),
        Custom(lambda y, b: stats.poisson.logpmf(y, np.exp(design @ b)), b=Real([0, 0])),
        Custom(lambda y, rate: stats.poisson.logpmf(y, rate), rate=Positive(formula="~ x")),
    ]
    for model in models:
        fit = yudo.fit(model, y, data={"x": x})
        assert is_close([fit.loglik, fit.score(y, {"x": x}).sum()], want.loglik, 0, 1e-5)
        assert is_close(fit.vcov, want.vcov, 1e-3)


def test_rows_that_look_at_their_neighbours_are_never_split():
    rng = np.random.default_rng(0)
    y = np.zeros(40_000)
    for i in range(1, len(y)):
        y[i] = 0.6 * y[i - 1] + rng.normal()
    fit = yudo.fit(Custom(lambda y, a: stats.norm.logpdf(y - a * np.append(0, y[:-1])), a=Interval(-1, 1)), y)
    assert is_close(fit.params["a"], y[1:] @ y[:-1] / (y[:-1] @ y[:-1]), 1e-7)
    with pytest.raises(ValueError, match="plain sum over rows"):
        fit.bootstrap()


@pytest.mark.parametrize("backend", ["numpy", "jax"])
@pytest.mark.parametrize("size", [200, 70_000])
def test_an_extended_likelihood_counts_its_term_once(backend, size):
    import jax.numpy as jnp

    log, y = (jnp.log if backend == "jax" else np.log), yudo.Exponential(2).sample(size, seed=0)
    model = Custom(
        lambda y, n, rate: log(n * rate) - rate * y,
        extra=lambda n: -n,
        backend=backend,
        n=Positive(10),
        rate=Positive(),
    )
    fit = yudo.fit(model, y)
    assert is_close([fit.params["n"], fit.stderr["n"], fit.params["rate"]], [size, math.sqrt(size), 1 / y.mean()], 1e-4)


def test_custom_errors_name_their_cause():
    y = np.array([0.0, 0, 1, 1])
    with pytest.raises(ValueError, match="one log-likelihood for each"):
        yudo.fit(Custom(lambda y, a: np.sum(y * a), a=Real()), y)
    with pytest.raises(yudo.FitError, match="starting values"):
        yudo.fit(Custom(lambda y, a: np.log(-1 - a * a) + y, a=Real()), y)
    with pytest.raises(yudo.FitError, match=r"do not determine|no maximum"):
        yudo.fit(Custom(lambda y, a, b: -((y - a - b) ** 2), a=Real(), b=Real()), y)
    with pytest.raises(yudo.FitError, match="b grows"):
        yudo.fit(
            Custom(lambda y, b, x: special.log_expit((2 * y - 1) * b * x), b=Real()), y, data={"x": [-2, -1, 1, 2]}
        )
    with pytest.raises(ValueError, match="must be positive"):
        Positive(-1)


class TestEstimator:
    def test_a_grid_search_picks_the_family(self):
        x = yudo.LogNormal(0, 1).sample(600, seed=0)[:, None]
        search = GridSearchCV(Estimator(), {"model": ["normal", yudo.Gamma(), yudo.LogNormal()]}).fit(x)
        best = search.best_estimator_
        assert isinstance(best.model, yudo.LogNormal)
        assert is_close(best.score(x) * 600, yudo.fit("lognormal", x).loglik)
        assert best.score_samples(x).shape == best.predict(x).shape == (600,)
        assert best.sample(5, random_state=0).shape == (5, 1)

    def test_a_pipeline_matches_logistic_regression(self):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(300, 3)) * [1, 10, 100]
        y = np.where(rng.random(300) < special.expit(x[:, 0]), "yes", "no")
        ours = make_pipeline(StandardScaler(), Estimator(yudo.Bernoulli("~ .", success="yes"))).fit(x, y)
        theirs = make_pipeline(StandardScaler(), LogisticRegression(C=np.inf, tol=1e-9)).fit(x, y)
        assert np.array_equal(ours.predict(x), theirs.predict(x))
        assert is_close(
            cross_val_score(ours, x, y, cv=KFold(3)),
            cross_val_score(theirs, x, y, cv=KFold(3), scoring="neg_log_loss"),
            1e-5,
        )

    def test_censored_rows_are_split_with_their_covariates(self):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame({"x": rng.normal(size=300)})
        life = np.exp(frame.x) * rng.weibull(2, 300)
        frame = frame.assign(t=np.minimum(life, 2), e=life < 2)
        estimator = Estimator(yudo.Weibull(scale="~ ."), response=yudo.Censored.right("t", "e"))
        assert list(clone(estimator).fit(frame).fit_.params) == ["shape", "scale.Intercept", "scale.x"]
        assert np.isfinite(cross_val_score(estimator, frame)).all()
