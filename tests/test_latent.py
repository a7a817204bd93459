"""Users' latent-variable models against closed forms and quadrature."""

import math

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats as jstats
from scipy import optimize, special, stats
from specimens import is_close

import yudo
from yudo import Latent, Positive, Real


def factor_model(y, z, mean, loadings, sd):
    return jstats.norm.logpdf(z).sum() + jstats.norm.logpdf(y, mean + loadings @ z, sd).sum()


def test_probabilistic_pca_matches_its_closed_form():
    rng = np.random.default_rng(0)
    y = 3 + rng.normal(size=(400, 2)) @ rng.normal(size=(2, 5)) * 2 + 0.7 * rng.normal(size=(400, 5))
    start = rng.normal(size=(5, 2)) / 10
    fit = yudo.fit(Latent(factor_model, dim=2, mean=Real(np.zeros(5)), loadings=Real(start), sd=Positive()), y)
    variances = np.linalg.eigvalsh(np.cov(y.T, bias=True))
    noise = variances[:3].mean()
    exact = -200 * (5 * math.log(2 * math.pi) + np.log(variances[3:]).sum() + 3 * math.log(noise) + 5)
    assert exact - 0.01 < fit.elbo <= fit.loglik < exact + 1e-6
    assert (fit.loglik_kind, fit.method, fit.status) == ("importance", "elbo", "converged")
    assert is_close(
        [fit.params["sd"], fit.stderr["sd"]], math.sqrt(noise) / np.array([1, math.sqrt(2 * 400 * 3)]), 0.02
    )
    assert is_close(fit.stderr["mean"], y.std(axis=0) / 20, 0.1)
    assert fit.stderr["loadings"] is None
    w, sd = fit.params["loadings"], fit.params["sd"]
    cov = np.linalg.inv(np.eye(2) + w.T @ w / sd**2)
    posterior = fit.posterior()
    assert is_close(posterior.mean, (y - fit.params["mean"]) @ w @ cov / sd**2, 0, 0.01)
    assert is_close(posterior.cov[0], cov, 0, 0.02 * cov.max())
    assert "ELBO" in str(fit)


def poisson_lognormal(y, z, mean, sd):
    return jstats.norm.logpdf(z[0], mean, sd) + jstats.poisson.logpmf(y, jnp.exp(z[0]))


GRID = np.linspace(-25, 12, 3701)


def by_quadrature(y, mean, sd):
    return special.logsumexp(
        stats.norm.logpdf(GRID, mean, abs(sd)) + stats.poisson.logpmf(y[:, None], np.exp(GRID)), axis=1
    ) + math.log(0.01)


@pytest.mark.parametrize(("mean", "sd", "seed"), [(0.5, 1, 0), (-1, 2, 1), (3, 0.5, 2)])
def test_poisson_lognormal_ends_at_the_maximum_of_the_likelihood(mean, sd, seed):
    rng = np.random.default_rng(seed)
    y = rng.poisson(np.exp(rng.normal(mean, sd, 2000)))
    values, counts = np.unique(y, return_counts=True)
    best = optimize.minimize(lambda v: -counts @ by_quadrature(values, *v), [mean, sd], method="Nelder-Mead")
    fit = yudo.fit(Latent(poisson_lognormal, mean=Real(), sd=Positive()), y, seed=seed)
    assert abs(fit.loglik + best.fun) < 0.02
    assert 0 < fit.loglik_se < 0.01
    assert counts @ by_quadrature(values, *fit.params.values()) > -best.fun - 0.005
    assert fit.elbo < -best.fun - 0.1
    assert is_close(fit.score(values), by_quadrature(values, *fit.params.values()), 0, 1e-3)
    assert is_close(counts @ fit.score(values, kind="elbo", samples=2**14), fit.elbo, 0, 0.02)
    exact = yudo.fit(
        yudo.Custom(lambda y, mean, sd: by_quadrature(y, mean, sd), mean=Real(mean), sd=Positive(sd)),
        values,
        weights=counts,
    )
    assert is_close(list(fit.stderr.values()), list(exact.stderr.values()), 0.01)
    assert is_close(fit.confint(names="sd")["sd"], exact.confint(names="sd")["sd"], 2e-3)


def test_the_gap_is_the_kl_divergence():
    """With a gamma rate the posterior of z = log rate is known, and so is its KL from the best Gaussian."""

    def log_joint(y, z, shape, rate):
        return (
            jstats.gamma.logpdf(jnp.exp(z[0]), shape, scale=1 / rate) + z[0] + jstats.poisson.logpmf(y, jnp.exp(z[0]))
        )

    y = yudo.NegativeBinomial(3, 2).sample(500, seed=0)
    fit = yudo.fit(Latent(log_joint, shape=Positive(), rate=Positive()), y)
    a = fit.params["shape"] + y
    divergence = special.gammaln(a) - (a - 0.5) * np.log(a) + a - math.log(2 * math.pi) / 2
    assert is_close(fit.loglik, yudo.fit("negative binomial", y).loglik, 0, 0.02)
    assert is_close(fit.loglik - fit.elbo, divergence.sum(), 1e-3)
    assert is_close(
        fit.posterior([0, 7]).mean[:, 0],
        special.digamma(fit.params["shape"] + np.array([0, 7])) - math.log(fit.params["rate"] + 1),
        0,
        5e-3,
    )


def test_covariates_match_a_random_intercept():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=300), "row": np.arange(300)}
    y = rng.poisson(np.exp(1 + data["x"] / 2 + rng.normal(0, 0.7, 300)))

    def log_joint(y, z, x, b, sd):
        return jstats.norm.logpdf(z[0]) + jstats.poisson.logpmf(y, jnp.exp(b[0] + b[1] * x + sd * z[0]))

    fit = yudo.fit(Latent(log_joint, b=Real([0, 0]), sd=Positive()), y, data=data)
    mixed = yudo.fit(yudo.Poisson("~ x + (1|row)"), y, data=data)
    assert is_close([fit.loglik, fit.score(y, data).sum()], mixed.loglik, 0, 0.02)
    assert is_close([*fit.stderr["b"], fit.stderr["sd"]], list(mixed.stderr.values()), 0.01)


def test_a_variance_that_vanishes_reaches_its_supremum():
    y = yudo.Binomial(6, 0.5).sample(200, seed=0)
    fit = yudo.fit(Latent(poisson_lognormal, mean=Real(), sd=Positive()), y)
    assert is_close(fit.loglik, yudo.fit("poisson", y).loglik, 0, 0.05)
    assert (fit.status, fit.stderr["sd"]) == ("boundary", None)


def test_errors_name_their_cause():
    with pytest.raises(ValueError, match="one number for one row"):
        yudo.fit(Latent(lambda y, z, a: -((z - a * y) ** 2), dim=2, a=Real()), [1.0, 2.0])
    with pytest.raises(yudo.FitError, match="any real values"):
        yudo.fit(Latent(lambda y, z, a: jnp.log(z[0]) - a * y, a=Real()), [1.0, 2.0])
    with pytest.raises(yudo.FitError):
        yudo.fit(Latent(lambda y, z, a: a * y - z[0] ** 2, a=Real()), [1.0, 2.0])


@pytest.mark.parametrize(("centre", "noise"), [(170, 5), (500, 50), (5e4, 1000), (0, 1e-3)])
def test_the_units_of_the_data_need_no_care(centre, noise):
    def log_joint(y, z, mean, sd):
        return jstats.norm.logpdf(z[0], mean, sd) + jstats.norm.logpdf(y, z[0], noise)

    y = centre + noise * np.random.default_rng(0).normal(0, 1.5, 200)
    fit = yudo.fit(Latent(log_joint, mean=Real(), sd=Positive()), y)
    assert fit.status == "converged"
    assert fit.loglik == pytest.approx(stats.norm.logpdf(y, y.mean(), y.std()).sum(), abs=2e-3)
    assert fit.params["sd"] == pytest.approx(math.sqrt(y.var() - noise**2), rel=0.01)


def gamma_poisson(y, z, shape, scale):
    return jstats.gamma.logpdf(jnp.exp(z[0]), shape, scale=scale) + z[0] + jstats.poisson.logpmf(y, jnp.exp(z[0]))


def test_posteriors_with_exponential_tails():
    y = np.random.default_rng(1).negative_binomial(0.3, 0.1, 200)
    fit, exact = yudo.fit(Latent(gamma_poisson, shape=Positive(), scale=Positive()), y), yudo.fit("NegativeBinomial", y)
    assert fit.loglik == pytest.approx(exact.loglik, abs=0.03)
    assert fit.params["shape"] == pytest.approx(exact.params["size"], rel=0.02)
    with pytest.raises(yudo.DataError, match="row 1"):
        fit.posterior([3, -1])


def test_mistakes_in_the_function_are_named():
    def two(y, z, mean):
        return jstats.norm.logpdf(z[0], mean) + jstats.norm.logpdf(z[1]) + jstats.norm.logpdf(y, z[0] + z[1])

    with pytest.raises(ValueError, match="dim is 1"):
        yudo.fit(Latent(two, mean=Real()), [1.0, 2.0])
    with pytest.raises(ValueError, match=r"z\[2\]"):
        yudo.fit(Latent(two, dim=3, mean=Real()), [1.0, 2.0])
    with pytest.raises(TypeError, match=r"jax\.scipy"):
        yudo.fit(Latent(lambda y, z, mean: stats.norm.logpdf(z[0], mean + y), mean=Real()), [1.0, 2.0])
    with pytest.raises(yudo.DataError, match="y = -1"):
        yudo.fit(Latent(gamma_poisson, shape=Positive(), scale=Positive()), [1, 4, -1])
