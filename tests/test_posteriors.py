"""Posteriors through the ELBO, against quadrature and closed forms."""

import math
import warnings

import numpy as np
import pytest
from scipy import special, stats

import yudo
from yudo import Gamma, HalfNormal, LogNormal, Normal, Poisson, Weibull

RNG = np.random.default_rng(5)
TIMES = 3 * RNG.weibull(1.5, 12)
X = RNG.normal(2, 1, 25)
COUNTS = RNG.poisson(np.exp(0.2 + 0.4 * X))
GROUPS = np.repeat(np.arange(6), 4)
GROUPED = RNG.normal(size=6)[GROUPS] + RNG.normal(size=24)
GROUPED_COUNTS = RNG.poisson(np.exp(0.5 + 0.7 * RNG.normal(size=6)[GROUPS]))


def assert_matches_grid(found, log_joint, **ranges):
    """`log_joint` takes each parameter as a grid with a last axis for the rows."""
    edges = [np.linspace(*ends, 20_001 if len(ranges) == 1 else 401) for ends in ranges.values()]
    grids = np.meshgrid(*[(e[1:] + e[:-1]) / 2 for e in edges], indexing="ij")
    logs = log_joint(*[grid[..., None] for grid in grids]).reshape(grids[0].shape)
    weights = special.softmax(logs)
    assert found.reliable
    expected = special.logsumexp(logs) + sum(math.log(e[1] - e[0]) for e in edges)
    assert found.log_evidence == pytest.approx(expected, abs=0.03)
    assert abs(found.log_evidence - expected) < 4 * found.log_evidence_se + 0.003
    assert found.elbo <= expected + 0.02
    for name, grid in zip(ranges, grids, strict=True):
        mean = np.sum(weights * grid)
        sd = math.sqrt(np.sum(weights * (grid - mean) ** 2))
        assert found.mean[name] == pytest.approx(mean, abs=0.07 * sd)
        assert found.sd[name] == pytest.approx(sd, rel=0.07)


def total(logs):
    return logs.sum(axis=-1, keepdims=True)


def test_one_parameter():
    found = yudo.posterior(Poisson(LogNormal(0, 1)), [0, 1, 0])
    assert_matches_grid(
        found, lambda r: stats.lognorm.logpdf(r, 1) + total(stats.poisson.logpmf([0, 1, 0], r)), rate=(0, 9)
    )


def test_a_prior_is_cut_to_the_values_that_the_parameter_can_take():
    found = yudo.posterior(Normal(0, Normal(0, 2)), X[:5])
    assert_matches_grid(
        found, lambda s: stats.halfnorm.logpdf(s, 0, 2) + total(stats.norm.logpdf(X[:5], 0, s)), sd=(0, 15)
    )


def test_a_prior_narrower_than_the_parameter():
    found = yudo.posterior(Normal(yudo.Uniform(-1, 1), 2), X[:5])
    assert_matches_grid(found, lambda m: math.log(0.5) + total(stats.norm.logpdf(X[:5], m, 2)), mean=(-1, 1))


def test_an_end_of_the_support():
    found = yudo.posterior(yudo.Uniform(0, Gamma(2, 5)), TIMES)
    assert_matches_grid(found, lambda h: stats.gamma.logpdf(h, 2, 0, 5) - 12 * np.log(h), high=(TIMES.max(), 40))


@pytest.mark.parametrize("limit", [np.inf, 2.5, TIMES.min() / 2])
def test_two_parameters_with_and_without_censoring(limit):
    y, event = np.minimum(TIMES, limit), limit > TIMES
    found = yudo.posterior(Weibull(Gamma(4, 0.5), Gamma(3, 1)), yudo.Censored.right(y, event))

    def log_joint(shape, scale):
        law = stats.weibull_min(shape, scale=scale)
        rows = np.where(event, law.logpdf(y), law.logsf(y))
        return stats.gamma.logpdf(shape, 4, 0, 0.5) + stats.gamma.logpdf(scale, 3) + total(rows)

    assert_matches_grid(found, log_joint, shape=(0, 10), scale=(0, 18))


def test_constant_data_have_a_posterior_under_a_prior_on_the_spread():
    y = np.full(3, 2.0)
    found = yudo.posterior(Normal(Normal(0, 3), LogNormal(0, 0.3)), y)
    assert_matches_grid(
        found,
        lambda m, s: stats.norm.logpdf(m, 0, 3) + stats.lognorm.logpdf(s, 0.3) + total(stats.norm.logpdf(y, m, s)),
        mean=(-4, 8),
        sd=(0, 4),
    )


def test_regression():
    priors = {"rate.Intercept": Normal(0, 2), "rate.x": HalfNormal(0.3)}
    found = yudo.posterior(Poisson("~ x"), COUNTS, data={"x": X}, priors=priors)

    def log_joint(a, b):
        rows = stats.poisson.logpmf(COUNTS, np.exp(a + b * X))
        return stats.norm.logpdf(a, 0, 2) + stats.halfnorm.logpdf(b, 0, 0.3) + total(rows)

    assert_matches_grid(found, log_joint, **{"rate.Intercept": (-2, 2.5), "rate.x": (0, 1.2)})
    draws = found.sample(40_000, seed=1)
    expected = [np.exp(draws["rate.Intercept"] + draws["rate.x"] * x).mean() for x in (0, 3)]
    assert found.predictive(40_000, {"x": [0, 3]}, seed=2).mean(axis=0) == pytest.approx(expected, rel=0.03)
    assert found.predictive(40_000, seed=2).mean() == pytest.approx(COUNTS.mean(), rel=0.04)


def test_separation_has_a_posterior():
    x = np.array([-2, -1, -0.5, 0.5, 1, 2])
    priors = {"p.Intercept": Normal(0, 2), "p.x": Normal(0, 2)}
    found = yudo.posterior(yudo.Bernoulli("~ x"), x > 0, data={"x": x}, priors=priors)

    def log_joint(a, b):
        return (
            stats.norm.logpdf(a, 0, 2) + stats.norm.logpdf(b, 0, 2) + total(special.log_expit(np.sign(x) * (a + b * x)))
        )

    assert_matches_grid(found, log_joint, **{"p.Intercept": (-9, 9), "p.x": (-4, 12)})


def test_a_normal_random_intercept():
    priors = {"mean.Intercept": Normal(0, 2), "mean.sd(g)": HalfNormal(1)}
    found = yudo.posterior(Normal("~ (1|g)", 1), GROUPED, data={"g": GROUPS}, priors=priors)
    means = GROUPED.reshape(6, 4).mean(axis=1)
    within = stats.norm.logpdf(GROUPED - means[GROUPS]).sum() + 3 * math.log(2 * math.pi / 4)

    def log_joint(m, s):
        between = total(stats.norm.logpdf(means, m, np.sqrt(s**2 + 0.25)))
        return stats.norm.logpdf(m, 0, 2) + stats.halfnorm.logpdf(s) + between + within

    assert_matches_grid(found, log_joint, **{"mean.Intercept": (-5, 5), "mean.sd(g)": (0, 5)})
    expected = 1 + found.sd["mean.Intercept"] ** 2 + found.sd["mean.sd(g)"] ** 2 + found.mean["mean.sd(g)"] ** 2
    assert found.predictive(10_000, seed=0).var() == pytest.approx(expected, rel=0.08)


def test_a_poisson_random_intercept():
    priors = {"rate.Intercept": Normal(0, 1), "rate.sd(g)": HalfNormal(0.5)}
    found = yudo.posterior(Poisson("~ (1|g)"), GROUPED_COUNTS, data={"g": GROUPS}, priors=priors)
    nodes, weights = special.roots_hermitenorm(80)

    def log_joint(m, s):
        logs = stats.norm.logpdf(m) + stats.halfnorm.logpdf(s, 0, 0.5) - special.gammaln(GROUPED_COUNTS + 1).sum()
        linked = m + s * nodes
        for count in GROUPED_COUNTS.reshape(6, 4).sum(axis=1):
            logs = logs + np.log(total(weights / weights.sum() * np.exp(count * linked - 4 * np.exp(linked))))
        return logs

    assert_matches_grid(found, log_joint, **{"rate.Intercept": (-2.5, 3), "rate.sd(g)": (0, 2.5)})


@pytest.mark.parametrize("backend", ["numpy", "jax"])
def test_a_custom_likelihood(backend):
    model = yudo.Custom(
        lambda y, m, v: -((y - m) ** 2) * v**-1 / 2 - v, m=yudo.Real(0.0), v=yudo.Positive(1.0), backend=backend
    )
    found = yudo.posterior(model, X[:6], priors={"m": Normal(0, 3), "v": Gamma(2, 1)})
    assert_matches_grid(
        found,
        lambda m, v: stats.norm.logpdf(m, 0, 3) + stats.gamma.logpdf(v, 2) + total(-((X[:6] - m) ** 2) / v / 2 - v),
        m=(-2, 6),
        v=(0, 5),
    )


@pytest.mark.parametrize("unit", [1e-6, 1e9])
@pytest.mark.parametrize("model", [Normal(), Weibull(), yudo.Gumbel(), Normal("~ x")], ids=repr)
def test_default_priors_are_weak_and_follow_the_units(model, unit):
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(1000, 1, 400)}
    y = unit * (rng.weibull(2, 400) + 0.1 * (data["x"] - 995))
    found, fit = yudo.posterior(model, y, data=data), yudo.fit(model, y, data=data)
    assert found.reliable
    assert str(found).count("(default)") == len(fit.params)
    for name, error in fit.stderr.items():
        assert found.mean[name] == pytest.approx(fit.params[name], abs=0.2 * error)
        assert found.sd[name] == pytest.approx(error, rel=0.07)


def test_hundreds_of_coefficients_keep_their_variances():
    rng = np.random.default_rng(1)
    levels = np.repeat(np.arange(320), 3)
    y = rng.normal(size=320)[levels] + rng.normal(size=960)
    found = yudo.posterior(Normal("~ 0 + g", 1), y, data={"g": levels.astype(str)})
    assert found.reliable
    assert list(found.sd.values()) == pytest.approx([3**-0.5] * 320, rel=0.1)


def test_a_posterior_with_two_peaks_is_accurate_or_says_so():
    model = yudo.Custom(lambda y, m: -((y - m**2) ** 2) / 0.02, m=yudo.Real(0.5))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = yudo.posterior(model, [1.0, 1.1], priors={"m": Normal(0, 2)})
    assert abs(found.mean["m"]) < 0.1 if found.reliable else "peaks" in str(caught[0].message)


def test_the_seed_fixes_the_result():
    first, again, other = (yudo.posterior(Weibull(), TIMES, seed=seed).mean for seed in (1, 1, 2))
    assert first == again != other


def test_export_to_arviz():
    found = yudo.posterior(Weibull(), TIMES)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        exported = found.to_arviz()
    assert float(exported.posterior["scale"].mean()) == pytest.approx(found.mean["scale"], rel=0.02)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_default_prior_of_an_end_follows_the_units(unit):
    y = unit * np.random.default_rng(0).random(500)
    found = yudo.posterior(yudo.Uniform(), y)
    assert found.mean["high"] - y.max() == pytest.approx(np.ptp(y) / 497, rel=0.05)


def test_softmax_regression_and_vectors_are_near_their_fits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=900)
    labels = np.array(list("abc"))[np.argmax(np.outer(x, [0, 1, -1]) + rng.gumbel(size=(900, 3)), axis=1)]
    rows = rng.multivariate_normal([5, -3], [[4, 1], [1, 1]], 900)
    for model, y in [(yudo.Categorical("~ x"), labels), (yudo.MultivariateNormal(), rows)]:
        found, fit = yudo.posterior(model, y, data={"x": x}), yudo.fit(model, y, data={"x": x})
        for name, error in fit.stderr.items():
            assert np.all(np.abs(found.mean[name] - fit.params[name]) < 0.2 * error)
            assert found.sd[name] == pytest.approx(error, rel=0.05)
        assert found.predictive(7, seed=0).shape == (7, *y.shape[1:])
    assert np.cov(found.predictive(20_000, seed=0).T) == pytest.approx(np.cov(rows.T), rel=0.06)
