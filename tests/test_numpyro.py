"""Posteriors of NumPyro models, and the verdict on hard ones."""

import math
import warnings

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import yudo

# Rubin (1981), "Estimation in parallel randomized experiments".
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def schools(centred):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("schools", 8):
        if centred:
            theta = numpyro.sample("theta", dist.Normal(mu, tau))
        else:
            theta = numpyro.deterministic("theta", mu + tau * numpyro.sample("z", dist.Normal()))
        numpyro.sample("y", dist.Normal(theta, ERRORS), obs=EFFECTS)


def schools_by_quadrature():
    """The mean and sd of tau and of the first school's effect."""
    mu, tau = np.meshgrid(np.linspace(-20, 30, 201), np.arange(0.05, 150, 0.1))
    logs = stats.norm.logpdf(EFFECTS, mu[..., None], np.hypot(tau[..., None], ERRORS)).sum(axis=-1)
    weights = special.softmax(logs + stats.norm.logpdf(mu, 0, 5) + stats.halfcauchy.logpdf(tau, 0, 5))
    share = tau**2 / (tau**2 + ERRORS[0] ** 2)
    return [
        (mean := np.sum(weights * value), math.sqrt(np.sum(weights * ((value - mean) ** 2 + variance))))
        for value, variance in ((tau, 0), (mu + share * (EFFECTS[0] - mu), share * ERRORS[0] ** 2))
    ]


def is_accurate(found, name, mean, sd, place=()):
    ours = np.asarray(found.mean[name])[place], np.asarray(found.sd[name])[place]
    return bool(np.all(np.abs(ours[0] - mean) < 0.1 * sd) and np.all(np.abs(ours[1] / sd - 1) < 0.1))


def with_verdict(model, *args, seed=0):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = yudo.posterior(yudo.from_numpyro(model, *args), seed=seed)
    assert found.reliable != any(item.category is yudo.UnreliableWarning for item in caught)
    assert found.reliable != ("NOT RELIABLE" in str(found))
    return found


def test_eight_schools():
    found, (tau, theta) = with_verdict(schools, False), schools_by_quadrature()
    assert found.reliable
    assert found.log_evidence == pytest.approx(-31.3113, abs=0.05)
    assert found.gap > 0
    assert is_accurate(found, "tau", *tau)
    assert is_accurate(found, "theta", *theta, place=0)
    new = found.predictive(4000, seed=0)["y"]
    assert new[:, 0].std() == pytest.approx(math.hypot(theta[1], ERRORS[0]), rel=0.06)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("seed", range(2))
def test_centred_schools_are_accurate_or_say_so(seed):
    found = with_verdict(schools, True, seed=seed)
    assert not found.reliable or is_accurate(found, "tau", *schools_by_quadrature()[0])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("size", [1, 9])
def test_a_funnel_is_accurate_or_says_so(size, seed):
    def funnel():
        v = numpyro.sample("v", dist.Normal(0, 3))
        numpyro.sample("x", dist.Normal(0, jax.numpy.exp(v / 2)).expand([size]))

    found = with_verdict(funnel, seed=seed)
    assert not found.reliable or (is_accurate(found, "v", 0, 3) and is_accurate(found, "x", 0, math.exp(9 / 4)))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("a", "b"), [(10, 1.25), (10, 3), (2, 0.7)])
def test_a_skewed_heavy_tail_is_accurate_or_says_so(a, b, seed):
    """Jones and Faddy's skewed t, whose right tail has 2b degrees of freedom."""

    def skewed():
        t = numpyro.sample("t", dist.ImproperUniform(dist.constraints.real, (), ()))
        u = t / jax.numpy.sqrt(a + b + t**2)
        numpyro.factor("density", (a + 0.5) * jax.numpy.log1p(u) + (b + 0.5) * jax.numpy.log1p(-u))

    found, law = with_verdict(skewed, seed=seed), stats.jf_skew_t(a, b)
    assert not found.reliable or (b > 1 and is_accurate(found, "t", law.mean(), law.std()))
    assert found.interval(0.5)["t"] == pytest.approx(law.interval(0.5), rel=0.15)


def test_a_thousand_parameters_keep_their_marginal_variances():
    y = np.random.default_rng(0).normal(3, 1, 1000)

    def model():
        mu = numpyro.sample("mu", dist.Normal(0, 10))
        with numpyro.plate("units", len(y)):
            numpyro.sample("y", dist.Normal(numpyro.sample("theta", dist.Normal(mu, 0.1)), 1), obs=y)

    found = with_verdict(model)
    variance, share = 1 / (0.01 + len(y) / 1.01), 0.01 / 1.01
    mu = variance * y.sum() / 1.01
    assert found.reliable
    assert is_accurate(found, "mu", mu, math.sqrt(variance))
    assert is_accurate(found, "theta", mu + share * (y - mu), math.sqrt(share + (1 - share) ** 2 * variance))
    assert found.log_evidence == pytest.approx(
        stats.multivariate_normal.logpdf(y, 0 * y, 100 + 1.01 * np.eye(1000)), abs=0.1
    )


def test_a_simplex_site_and_improper_priors():
    def counts():
        numpyro.sample(
            "y", dist.Multinomial(9, numpyro.sample("p", dist.Dirichlet(np.ones(3)))), obs=np.array([5, 3, 1])
        )

    def flat():
        numpyro.sample(
            "y", dist.Normal(numpyro.sample("m", dist.ImproperUniform(dist.constraints.real, (), ()))), obs=1.0
        )

    found = with_verdict(counts)
    assert is_accurate(found, "p", stats.dirichlet.mean([6, 4, 2]), np.sqrt(stats.dirichlet.var([6, 4, 2])))
    assert found.log_evidence == pytest.approx(math.log(1 / 55), abs=0.02)
    with pytest.raises(ValueError, match="improper"):
        yudo.bayes_factor(found, with_verdict(flat))


def test_a_saved_posterior_hides_what_would_give_the_rows_away(tmp_path):
    def line(x, y):
        slope = numpyro.sample("slope", dist.Normal(0, 1))
        numpyro.deterministic("twice", 2 * slope)
        numpyro.sample("y", dist.Normal(numpyro.deterministic("mu", slope * x), 1), obs=y)

    model = yudo.from_numpyro(line, *np.random.default_rng(0).normal(size=(2, 30)))
    (found := yudo.posterior(model)).save(tmp_path / "m")
    assert list(yudo.load(tmp_path / "m").mean) == ["slope", "twice"]
    loaded = yudo.load(tmp_path / "m", model)
    assert loaded.sample(3, seed=0)["mu"] == pytest.approx(found.sample(3, seed=0)["mu"])
    assert loaded.predictive(3, seed=0)["y"] == pytest.approx(found.predictive(3, seed=0)["y"])


def test_an_improper_posterior_is_never_reliable():
    def model():
        a, b = (numpyro.sample(name, dist.ImproperUniform(dist.constraints.real, (), ())) for name in "ab")
        numpyro.sample("y", dist.Normal(a + b), obs=1.0)

    try:
        assert not with_verdict(model).reliable
    except yudo.FitError as error:
        assert "improper" in str(error)  # noqa: PT017


def test_models_that_cannot_be_fitted_are_named():
    with pytest.raises(ValueError, match="'k' is discrete"):
        yudo.posterior(yudo.from_numpyro(lambda: numpyro.sample("k", dist.Poisson(1.0))))
    with pytest.raises(ValueError, match="no latent sites"):
        yudo.posterior(yudo.from_numpyro(lambda: None))


def test_a_thousand_slight_skews_need_no_tempering():
    counts = np.random.default_rng(0).poisson(40, 1000)

    def model():
        with numpyro.plate("units", len(counts)):
            numpyro.sample("y", dist.Poisson(numpyro.sample("rate", dist.Gamma(2.0, 0.1))), obs=counts)

    found = with_verdict(model)
    assert (found.reliable, found.method) == (True, "elbo")
    assert is_accurate(found, "rate", (counts + 2) / 1.1, np.sqrt(counts + 2) / 1.1)
    assert found.log_evidence == pytest.approx(stats.nbinom.logpmf(counts, 2, 0.1 / 1.1).sum(), abs=0.05)
