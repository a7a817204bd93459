"""Exact posteriors, and what every posterior offers: draws, predictions, intervals and Bayes factors."""

import json
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import integrate, special, stats

import yudo
from yudo import Bernoulli, Beta, Categorical, Dirichlet, Gamma, Normal, Poisson

COIN = [1, 1, 1, 1, 0]
REALS = np.array([1.2, -0.3, 2.5, 0.7, 1.9, 0.1, 1.1, 3.0])
COUNTS = np.array([3, 0, 2, 5, 1, 4])

# The model, its data, other arguments, the prior's density, and the likelihood, both from SciPy.
SCALAR = {
    "binomial": (yudo.Binomial(7, Beta(2, 3)), COUNTS, {}, stats.beta(2, 3), lambda p: stats.binom.pmf(COUNTS, 7, p)),
    "geometric": (yudo.Geometric(Beta(2, 3)), COUNTS, {}, stats.beta(2, 3), lambda p: stats.geom.pmf(COUNTS + 1, p)),
    "poisson": (Poisson(Gamma(2, 3)), COUNTS, {}, stats.gamma(2, scale=3), lambda r: stats.poisson.pmf(COUNTS, r)),
    "exponential": (
        yudo.Exponential(Gamma(2, 3)),
        abs(REALS),
        {},
        stats.gamma(2, scale=3),
        lambda r: stats.expon.pdf(abs(REALS), scale=1 / r),
    ),
    "mean": (Normal(Normal(4, 3), 2), REALS, {}, stats.norm(4, 3), lambda m: stats.norm.pdf(REALS, m, 2)),
    "variance": (
        Normal(mean=1),
        REALS,
        {"priors": {"variance": yudo.InverseGamma(3, 2)}},
        stats.invgamma(3, scale=2),
        lambda v: stats.norm.pdf(REALS, 1, math.sqrt(v)),
    ),
}


def test_the_coin():
    found = yudo.posterior(Bernoulli(p=Beta(a=1, b=1)), COIN)
    assert (found.dist["p"].a, found.dist["p"].b) == (5, 2)
    assert found.log_evidence == pytest.approx(math.log(1 / 30), abs=1e-12)
    assert found.interval(0.9)["p"] == pytest.approx(stats.beta(5, 2).interval(0.9))
    assert found.predictive(40_000, seed=0).mean() == pytest.approx(5 / 7, abs=0.01)
    assert found.reliable
    assert "exact" in str(found)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["mean"]["p"] == pytest.approx(5 / 7)


@pytest.mark.parametrize("name", SCALAR)
def test_exact_posteriors_match_quadrature_and_the_elbo(name):
    model, y, options, prior, likelihood = SCALAR[name]
    exact = yudo.posterior(model, y, method="exact", **options)
    ends = prior.ppf([1e-12, 1 - 1e-9])

    def moment(power):
        inner = prior.ppf([0.01, 0.1, 0.5, 0.9, 0.99])
        return integrate.quad(lambda t: t**power * prior.pdf(t) * likelihood(t).prod(), *ends, points=inner, epsabs=0)[
            0
        ]

    assert exact.log_evidence == pytest.approx(math.log(moment(0)), abs=1e-6)
    assert list(exact.dist.values())[-1].expectation() == pytest.approx(moment(1) / moment(0), rel=1e-6)
    assert_agree(yudo.posterior(model, y, method="elbo", **options), exact)


def assert_agree(found, exact):
    assert found.reliable
    assert found.method != "exact"
    assert found.log_evidence == pytest.approx(exact.log_evidence, abs=0.02)
    assert found.elbo <= exact.log_evidence + 0.01
    for name, sd in exact.sd.items():
        assert np.all(np.abs(found.mean[name] - exact.mean[name]) < 0.05 * sd)
        assert found.sd[name] == pytest.approx(sd, rel=0.07)
        assert np.all(np.abs(np.subtract(found.interval(0.8)[name], exact.interval(0.8)[name])) < 0.15 * sd)


def test_unseen_labels_get_their_share():
    model, y = Categorical(Dirichlet(0.5), categories=["a", "b", "c"]), ["a", "b", "a", "a"]
    exact = yudo.posterior(model, y)
    assert exact.dist["p"].alpha == pytest.approx([3.5, 1.5, 0.5])
    assert exact.log_evidence == pytest.approx(math.log(0.5 / 1.5 * 0.5 / 2.5 * 1.5 / 3.5 * 2.5 / 4.5))
    assert np.mean(exact.predictive(40_000, seed=0) == "c") == pytest.approx(0.5 / 5.5, abs=0.006)
    assert "p[c]" in str(exact)
    assert_agree(yudo.posterior(model, y, method="elbo"), exact)


def test_a_dirichlet_of_three_numbers_declares_three_codes():
    assert yudo.posterior(Categorical(Dirichlet([1, 2, 3])), [0, 0, 1]).dist["p"].alpha == pytest.approx([3, 3, 3])


def test_a_zero_count_under_a_small_prior_keeps_the_evidence():
    found = yudo.posterior(Bernoulli(Beta(1e-3, 1e-3)), [1] * 50)
    assert found.log_evidence == pytest.approx(special.betaln(50.001, 1e-3) - special.betaln(1e-3, 1e-3), abs=1e-8)


def test_multinomial_rows():
    y, alpha = np.array([[3, 1, 0], [2, 2, 1]]), np.array([1.0, 2.0, 3.0])
    exact = yudo.posterior(yudo.Multinomial(Dirichlet(alpha)), y)
    expected = stats.dirichlet_multinomial.logpmf(y[0], alpha, 4) + stats.dirichlet_multinomial.logpmf(
        y[1], alpha + y[0], 5
    )
    assert exact.log_evidence == pytest.approx(expected)
    assert set(exact.predictive(50, seed=0).sum(axis=1)) == {4, 5}
    assert_agree(yudo.posterior(yudo.Multinomial(Dirichlet(alpha)), y, method="elbo"), exact)


def test_weights_are_repeated_rows():
    model = Poisson(Gamma(2, 3))
    weighted, repeated = yudo.posterior(model, [1, 4], weights=[3, 2]), yudo.posterior(model, [1, 1, 1, 4, 4])
    assert (weighted.mean, weighted.log_evidence) == (
        pytest.approx(repeated.mean),
        pytest.approx(repeated.log_evidence),
    )


def test_one_row_or_constant_data_have_a_posterior():
    assert yudo.posterior(Normal(Normal(0, 1), 1), [2.0]).mean["mean"] == pytest.approx(1)
    assert yudo.posterior(Poisson(Gamma(2, 1)), [0, 0, 0]).mean["rate"] == pytest.approx(0.5)


@pytest.mark.parametrize("method", ["exact", "elbo"])
@pytest.mark.parametrize("seed", [None, 3])
def test_draws_from_two_posteriors_are_independent(method, seed):
    a, b = (yudo.posterior(Bernoulli(Beta(1, 1)), [1, 0], weights=[k, 1000 - k], method=method) for k in (100, 120))
    first, second = a.sample(20_000, seed)["p"], b.sample(20_000, seed)["p"]
    expected = integrate.quad(lambda p: stats.beta.pdf(p, 121, 881) * stats.beta.cdf(p, 101, 901), 0.03, 0.25)[0]
    assert np.mean(second > first) == pytest.approx(expected, abs=0.015)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.04


def test_bayes_factors():
    flat, tight = (yudo.posterior(Bernoulli(Beta(k, k)), COIN) for k in (1, 20))
    expected = (1 / 30) / math.exp(special.betaln(24, 21) - special.betaln(20, 20))
    assert float(yudo.bayes_factor(flat, tight)) == pytest.approx(expected)
    assert f"{expected:.3f}" in str(yudo.bayes_factor(flat, tight))
    with pytest.raises(ValueError, match="default or improper"):
        yudo.bayes_factor(flat, yudo.posterior(Bernoulli(), COIN))
    with pytest.raises(ValueError, match="same"):
        yudo.bayes_factor(flat, yudo.posterior(Bernoulli(Beta(1, 1)), [1, 0, 0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: yudo.fit(Bernoulli(Beta(1, 1)), COIN), "posterior"),
        (lambda: yudo.posterior(Bernoulli(0.5), COIN), "nothing to infer"),
        (lambda: yudo.posterior(Bernoulli(Beta()), COIN), "a"),
        (lambda: yudo.posterior(Bernoulli(Poisson(1)), COIN), "continuous"),
        (lambda: yudo.posterior(Bernoulli(Beta(1, 1)), COIN, priors={"p": Beta(2, 2)}), "two priors"),
        (lambda: yudo.posterior(Normal(), REALS, priors={"meen": Normal(0, 1)}), "mean"),
        (lambda: yudo.posterior(Normal(), REALS, method="exact"), "not conjugate"),
        (lambda: yudo.posterior(Normal(), REALS, method="nuts"), "no method"),
        (lambda: yudo.posterior(Normal(sd=yudo.Uniform(-2, -1)), REALS), "no weight"),
        (lambda: yudo.posterior(Categorical(Dirichlet([1, 1, 1])), ["a", "b"]), "categories="),
        (lambda: yudo.posterior(Bernoulli(Beta(1, 1)), [0, 2]), "2"),
        (lambda: yudo.posterior(yudo.Mixture(Normal(), k=2), REALS), "from_numpyro"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_conjugate_results_never_import_jax():
    code = (
        "import sys, yudo; p = yudo.posterior('Bernoulli(p=Beta(1, 1))', [1, 0]); "
        "str(p); p.sample(3); p.predictive(3); print('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "False\n"
