"""The contract that every distribution keeps."""

import itertools
import math

import mpmath as mp
import numpy as np
import pytest
from scipy import integrate, stats
from specimens import CONTINUOUS, DISCRETE, VECTORS, WRAPPED, every, exact_density, is_close, parameters, typical

import yudo
from yudo._models.text import MODELS, as_model
from yudo._numerics.arrays import jax_namespace

UNIVARIATE = every(CONTINUOUS, DISCRETE)
LEVELS = np.array([1e-6, 0.01, 0.2, 0.5, 0.77, 0.99, 1 - 1e-6])


def each(models):
    return pytest.mark.parametrize("model", models, ids=repr)


def is_discrete(model):
    return model._family.support.discrete


def test_every_model_has_specimens():
    covered = {type(model).__name__ for model in every(CONTINUOUS, DISCRETE, VECTORS) + WRAPPED}
    assert covered | {"VAE", "Diffusion"} == set(MODELS) <= set(yudo.__all__)


@each(UNIVARIATE + WRAPPED)
def test_density_adds_up_to_the_distribution_function(model):
    y = model.quantile(LEVELS)
    if is_discrete(model):
        counts = np.arange(-1, model.quantile(1 - 1e-15) + 1)
        assert is_close(model.pdf(counts).sum(), 1)
        assert is_close(np.cumsum(model.pdf(counts)), model.cdf(counts), 1e-8, 1e-300)
        return
    cuts = model.quantile(np.concatenate([np.geomspace(1e-6, 0.5, 12), 1 - np.geomspace(0.3, 1e-6, 12)]))
    pieces = [integrate.quad(model.pdf, a, b, epsrel=1e-9)[0] for a, b in itertools.pairwise(cuts)]
    assert is_close(sum(pieces), 1 - 2e-6, 1e-7)
    assert is_close(pieces, np.diff(model.cdf(cuts)), 1e-6)
    assert is_close(model.hazard(y), model.pdf(y) / model.sf(y))


@each(UNIVARIATE + WRAPPED)
def test_tails_and_quantiles_agree(model):
    y = model.quantile(LEVELS)
    assert is_close(model.cdf(y) + model.sf(y), 1, 1e-11)
    if is_discrete(model):
        assert np.all((model.cdf(y) >= LEVELS - 1e-12) & (model.cdf(y - 1) < LEVELS))
        assert is_close(model.quantile(model.cdf(y[:-2])), y[:-2])
    else:
        assert is_close(model.cdf(y), LEVELS, 1e-6)
        assert is_close(model.sf(y), 1 - LEVELS, 1e-6)
    low, high = model.quantile([0, 1])
    assert low <= y[0] <= y[-1] <= high


@each([model for model in UNIVARIATE + WRAPPED if not isinstance(model, yudo.VonMises)])
def test_no_value_gives_nan_and_tails_are_monotone(model):
    sizes = 10.0 ** np.arange(-300, 301, 20)
    y = np.concatenate([[-np.inf], -sizes[::-1], [0], sizes, [np.inf]])
    below, above = model.logcdf(y), model.logsf(y)
    assert not np.isnan([model.logpdf(y), below, above, model.hazard(y)]).any()
    assert np.all(below[1:] >= below[:-1] - 1e-12)
    assert np.all(above[1:] <= above[:-1] + 1e-12)
    assert [model.cdf(-np.inf), model.cdf(np.inf)] == [0, 1]


@each(UNIVARIATE)
def test_agrees_with_scipy(model):
    peer, y = model.to_scipy(), model.quantile(LEVELS[1:-1])
    assert is_close(model.logpdf(y), peer.logpmf(y) if is_discrete(model) else peer.logpdf(y), 1e-7, 1e-9)
    # SciPy takes a concentrated von Mises for a normal, which is good to five digits.
    assert is_close(model.cdf(y), peer.cdf(y), 1e-4 if isinstance(model, yudo.VonMises) else 1e-7)


@each(every(VECTORS))
def test_vector_families_agree_with_scipy(model):
    peer, rows = model.to_scipy(), model.sample(5, seed=0)
    density = peer.logpmf if is_discrete(model) else peer.logpdf
    assert is_close(model.logpdf(rows), [density(row) for row in rows])
    assert is_close(model.logpdf(rows[0]), density(rows[0]))
    draws = model.sample(40_000, seed=1)
    sd = np.sqrt(np.diag(model.variance()))
    assert np.all(np.abs(draws.mean(axis=0) - model.expectation()) < 4.5 * sd / 200)
    assert is_close(np.cov(draws.T) / np.outer(sd, sd), model.variance() / np.outer(sd, sd), 0, 0.04)


@each([model for model in UNIVARIATE if not isinstance(model, yudo.Categorical)])
def test_density_agrees_with_mpmath(model):
    y = model.quantile(LEVELS)
    with mp.workdps(50):
        assert is_close(model.logpdf(y), [float(mp.log(exact_density(model)(x))) for x in y], 1e-9, 1e-11)


@pytest.mark.parametrize(
    ("model", "y", "is_upper", "reach"),
    [
        (yudo.Normal(0, 1), 45, True, 2),
        (yudo.Gamma(2, 1), 800, True, 80),
        (yudo.Gamma(300, 1), 2, False, 1),
        (yudo.InverseGamma(3, 1), 1e-3, False, 1e-4),
        (yudo.Beta(400, 3), 0.1, False, 0.03),
        (yudo.Beta(3, 400), 0.9, True, 0.03),
        (yudo.StudentT(0, 1, 500), 200, True, 50),
        (yudo.SkewNormal(0, 1, 5), -9, False, 0.5),
        (yudo.SkewNormal(0, 1, 5), -0.8, False, 3),
        (yudo.SkewNormal(0, 1, 5), 40, True, 2),
        (yudo.InverseGaussian(1, 2), 900, True, 80),
        (yudo.InverseGaussian(1, 1e-3), 3e6, True, 2e5),
        (yudo.InverseGaussian(1, 2), 1e-3, False, 1e-4),
        (yudo.GeneralizedGamma(0, 1, 5e-4), math.exp(6), True, 1e7),
        (yudo.GeneralizedGamma(0, 0.1, -2e-3), math.exp(4), True, 10),
        (yudo.GeneralizedGamma(0, 1, -1), 1e-3, False, 1e-4),
        (yudo.VonMises(0, 2000), 1, True, 0.05),
        (yudo.Gumbel(0, 1), 800, True, 60),
        (yudo.Weibull(200, 1), 0.01, False, 0.004),
        (yudo.Burr(200, 2, 1), 0.01, False, 0.004),
    ],
    ids=repr,
)
def test_far_tails_stay_accurate_in_logs(model, y, is_upper, reach):
    density = exact_density(model)
    with mp.workdps(30):
        cuts = sorted(y + (1 if is_upper else -1) * reach * mp.mpf(t) ** 4 for t in np.linspace(0, 1, 25))
        want = float(mp.log(mp.quad(lambda x: density(x) / density(y), cuts) * density(y)))
    assert is_close(model.logsf(y) if is_upper else model.logcdf(y), want, 1e-8)


@pytest.mark.parametrize(
    ("model", "y"), [(yudo.Poisson(2), 400), (yudo.Binomial(3000, 0.01), 900), (yudo.NegativeBinomial(2, 5), 900)]
)
def test_far_tails_of_counts(model, y):
    want = mp.log(mp.fsum(exact_density(model)(k) for k in range(y + 1, y + 80)))
    assert is_close(model.logsf(y), float(want), 1e-10)


@pytest.mark.parametrize(
    "model",
    [yudo.Gamma(1e13, 1e-12), yudo.Poisson(1e12), yudo.Binomial(1e12, 0.3), yudo.Beta(1e11, 3e11)],
    ids=repr,
)
def test_huge_parameters_do_not_cancel(model):
    y = model.sample(3, seed=0)
    with mp.workdps(60):
        assert is_close(model.logpdf(y), [float(mp.log(exact_density(model)(float(x)))) for x in y], 0, 1e-8)


@each(UNIVARIATE + WRAPPED)
def test_samples_follow_the_distribution(model):
    draws = model.sample(4000, seed=3)
    assert np.array_equal(draws, model.sample(4000, seed=3))
    # Spreading each count over its own step makes the probability transform uniform.
    steps = model.pdf(draws) * np.random.default_rng(0).random(4000) if is_discrete(model) else 0
    assert stats.kstest(model.cdf(draws) - steps, "uniform").pvalue > 1e-3


@each([*typical(CONTINUOUS, DISCRETE), yudo.GEV(0, 1, 0), yudo.GeneralizedGamma(1, 0.6, 0), *WRAPPED])
def test_moments_match_integrals(model):
    if isinstance(model, yudo.Cauchy):
        assert math.isnan(model.expectation())
        return

    def mean_of(f):
        if is_discrete(model):
            counts = np.arange(500)
            return f(counts) @ model.pdf(counts)
        cuts = model.quantile([0, 0.01, 0.5, 0.99, 1])
        pairs = itertools.pairwise(cuts)
        return sum(integrate.quad(lambda y: f(y) * model.pdf(y), a, b)[0] for a, b in pairs)

    mean = mean_of(lambda y: y)
    assert is_close([model.expectation(), model.variance()], [mean, mean_of(lambda y: (y - mean) ** 2)], 1e-5)


def test_heavy_tails_have_infinite_moments():
    assert yudo.Pareto(1, 1).expectation() == yudo.StudentT(0, 1, 2).variance() == math.inf
    assert yudo.Truncated(yudo.Lomax(0.5, 1), low=2).expectation() == math.inf
    assert is_close(yudo.Truncated(yudo.Cauchy(0, 1), 0, 1).expectation(), 2 * math.log(2) / math.pi)


@each(typical(CONTINUOUS, DISCRETE, VECTORS))
def test_density_runs_on_jax_with_the_right_second_derivatives(model):
    import jax

    family, y = model._family, model.sample(6, seed=1).astype(float)
    free = {name: value for name, value in parameters(model).items() if np.ndim(value) == 0}

    def total(xp, values):
        return family.logpdf(xp, y, **model._slots | dict(zip(free, values, strict=True))).sum()

    at = np.array(list(free.values()))
    with jax.enable_x64(True):
        assert is_close(total(jax_namespace(), jax.numpy.asarray(at)), model.loglik(y))
        hessian = jax.jit(jax.hessian(lambda values: total(jax_namespace(), values)))(at)
    step = 1e-4 * np.ones(len(at))
    values = [type(model)(**model._slots | dict(zip(free, at + k * step, strict=True))).loglik(y) for k in (-1, 0, 1)]
    assert is_close(step @ np.asarray(hessian) @ step / 1e-8, np.diff(values, 2) / 1e-8, 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("edge", "limit"),
    [
        (yudo.StudentT(1, 2, math.inf), yudo.Normal(1, 2)),
        (yudo.NegativeBinomial(3, math.inf), yudo.Poisson(3)),
        (yudo.Gompertz(0, 2), yudo.Exponential(2)),
        (yudo.SkewNormal(0, 2, math.inf), yudo.HalfNormal(2)),
        (yudo.ZeroInflated(yudo.Poisson(3), 0), yudo.Poisson(3)),
    ],
    ids=repr,
)
def test_a_parameter_at_its_edge_gives_the_limit(edge, limit):
    y = limit.quantile(LEVELS)
    for method in ("logpdf", "cdf", "sf"):
        assert is_close(getattr(edge, method)(y), getattr(limit, method)(y), 1e-9)
    assert is_close(edge.quantile(LEVELS), y, 1e-7)
    assert np.isfinite(edge.loglik(edge.sample(20, seed=0)))


@each(every(CONTINUOUS, DISCRETE, VECTORS) + WRAPPED)
def test_a_model_reads_back_from_its_text(model):
    y = model.sample(5, seed=0)
    assert as_model(repr(model)).loglik(y) == model.loglik(y)


def test_array_parameters_make_one_distribution_for_each_row():
    model = yudo.Weibull(2, [1, 10, 100])
    assert is_close(model.quantile(1 - 1 / math.e), [1, 10, 100])
    assert model.sample(4, seed=0).shape == (4, 3)
    assert is_close(yudo.Poisson([1, 50]).quantile([[0.1], [0.9]]), stats.poisson([1, 50]).ppf([[0.1], [0.9]]))


def test_zero_inflated_density_has_an_atom():
    model = yudo.ZeroInflated(yudo.Gamma(2, 1), 0.3)
    assert is_close([model.pdf(0), model.cdf(0), model.pdf(1)], [0.3, 0.3, 0.7 / math.e])
    assert model.cdf(-1e-9) == model.quantile(0.2) == 0
    assert is_close(model.quantile(0.65), stats.gamma(2).median())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: yudo.Normal(0, -1), "sd of Normal must be positive"),
        (lambda: yudo.Bernoulli(1.5), "between 0 and 1"),
        (lambda: yudo.Normal(math.nan, 1), "finite"),
        (lambda: yudo.Binomial(p=0.5), "never estimated"),
        (lambda: yudo.Binomial(2.5), "whole number"),
        (lambda: yudo.Uniform(2, 1), "low must be less"),
        (lambda: yudo.Categorical([0.5, 0.6]), "sum to 1"),
        (lambda: yudo.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive-definite"),
        (lambda: yudo.Gamma(scale=1, mean=2), "not both"),
        (lambda: yudo.Shifted(yudo.Normal()), "has a location"),
        (lambda: yudo.Truncated(yudo.Normal(), 2, 1), "low must not be above"),
        (lambda: yudo.Weibull(shape=2).cdf(1), "needs a number for scale"),
        (lambda: yudo.Normal(0, 1).quantile(99), "from 0 to 1"),
    ],
)
def test_bad_parameters_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
