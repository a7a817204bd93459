"""Censoring and the wrappers, with every family that they suit."""

import math

import mpmath as mp
import numpy as np
import pytest
from scipy import optimize, stats
from specimens import CONTINUOUS, DISCRETE, exact_density, is_close, typical, unfitted

import yudo
from yudo import Censored, Shifted, Truncated, ZeroInflated

ON_A_LINE = [
    m for m in typical(CONTINUOUS, DISCRETE) if not isinstance(m, yudo.VonMises | yudo.Categorical | yudo.Bernoulli)
]


def assert_is_maximum(fit, loglik, rebuild):
    """`loglik` of the model that `rebuild` makes from the estimates matches the fit, and nothing nearby is higher."""

    def lost(values):
        try:
            with np.errstate(all="ignore"):
                return np.nan_to_num(fit.loglik - loglik(rebuild(dict(zip(fit.params, values, strict=True)))), nan=1e9)
        except ValueError:
            return 1e9

    start = list(fit.params.values())
    assert abs(lost(start)) < 1e-5
    assert optimize.minimize(lost, start, method="Nelder-Mead", options={"maxfev": 120}).fun > -1e-5


def density(peer, y):
    return peer.logpmf(y) if hasattr(peer.dist, "pmf") else peer.logpdf(y)


@pytest.mark.parametrize("truth", ON_A_LINE, ids=repr)
def test_mixed_censoring_is_the_maximum_of_scipys_likelihood(truth):
    rng = np.random.default_rng(1)
    y, first, second = (truth.sample(800, rng) for _ in range(3))
    first, second, is_seen = np.minimum(first, second), np.maximum(first, second), rng.random(800) < 0.5
    step = truth._family.support.discrete
    lower = np.where(is_seen, y, np.where(y <= first, -np.inf, np.where(y <= second, first, second) + step))
    upper = np.where(is_seen, y, np.where(y <= first, first, np.where(y <= second, second, np.inf)))

    def loglik(peer):
        chances = peer.cdf(upper[~is_seen]) - peer.cdf(lower[~is_seen] - step)
        return density(peer, y[is_seen]).sum() + np.log(chances).sum()

    fit = yudo.fit(unfitted(truth), Censored(lower, upper))
    assert_is_maximum(fit, loglik, lambda values: unfitted(truth, **values).to_scipy())
    assert is_close(fit.score(Censored(lower, upper)).sum(), fit.loglik, 0, 1e-6)


@pytest.mark.parametrize("truth", ON_A_LINE, ids=repr)
def test_delayed_entry_is_the_maximum_of_scipys_likelihood(truth):
    rng = np.random.default_rng(2)
    entry = np.where(rng.random(1500) < 0.3, -np.inf, truth.quantile(rng.uniform(0, 0.6, 1500)))
    y = Truncated(truth, entry).sample(1, rng)[0]
    fit = yudo.fit(Truncated(unfitted(truth), low="entry"), y, data={"entry": entry})
    before = entry - truth._family.support.discrete
    assert_is_maximum(
        fit, lambda peer: np.sum(density(peer, y) - peer.logsf(before)), lambda v: unfitted(truth, **v).to_scipy()
    )


@pytest.mark.parametrize("truth", [m for m in ON_A_LINE if not m._family.support.discrete], ids=repr)
def test_zeros_beside_a_density_are_a_separate_coin(truth):
    y = truth.sample(300, seed=3)
    fit, alone = yudo.fit(ZeroInflated(unfitted(truth)), np.append(y, np.zeros(100))), yudo.fit(unfitted(truth), y)
    assert is_close(fit.loglik, alone.loglik + 100 * math.log(0.25) + 300 * math.log(0.75), 0, 1e-5)
    assert is_close(fit.params["p_zero"], 0.25, 1e-5)


@pytest.mark.parametrize(
    "truth", [m for m in typical(CONTINUOUS) if m._family.support.low == 0 and not isinstance(m, yudo.Pareto)], ids=repr
)
def test_a_shift_is_estimated(truth):
    y = truth.sample(3000, seed=4) - 1e7
    fit = yudo.fit(Shifted(unfitted(truth)), y)
    assert fit.loglik >= Shifted(truth, -1e7).loglik(y) - 1e-6
    low, high = fit.confint(0.9999, "loc")["loc"]
    assert low <= -1e7 <= high <= y.min()


def test_a_shift_that_is_an_order_statistic():
    y = 3 + yudo.Exponential(2).sample(30, seed=0)
    fit = yudo.fit(Shifted(yudo.Exponential()), y)
    assert (fit.status, fit.stderr["loc"]) == ("converged", None)
    assert fit.params == pytest.approx({"rate": 1 / (y.mean() - y.min()), "loc": y.min()})
    assert is_close(fit.confint()["loc"], [y.min() - (y.mean() - y.min()) * (20 ** (1 / 29) - 1), y.min()], 1e-6)
    assert yudo.fit(Shifted(yudo.Pareto(), loc=1), y).params["scale"] == y.min() - 1


def test_wrappers_nest_with_censoring_weights_and_formulas():
    rng = np.random.default_rng(5)
    x = rng.normal(size=600)
    y = ZeroInflated(Truncated(yudo.NegativeBinomial(np.exp(1 + x / 2), 3), low=1), 0.3).sample(1, rng)[0]
    rows, weights = Censored.right(np.minimum(y, 8), y < 8), rng.integers(1, 3, 600)
    hurdle = ZeroInflated(Truncated(yudo.NegativeBinomial("~ x"), low=1))
    fit = yudo.fit(hurdle, rows, data={"x": x}, weights=weights)
    positive = yudo.fit(hurdle.model, rows, data={"x": x}, weights=weights * (y > 0))
    assert is_close(fit.loglik, positive.loglik + yudo.fit("bernoulli", y == 0, weights=weights).loglik, 0, 1e-6)
    assert list(fit.params) == ["mean.Intercept", "mean.x", "size", "p_zero"]


@pytest.mark.parametrize(
    ("model", "lower", "width"),
    [
        (yudo.Normal(0, 1), 0, 1e-14),
        (yudo.Normal(0, 1), 60, 1e-9),
        (yudo.Normal(0, 1), -60, 0.05),
        (yudo.Gamma(3, 1), 900, 1e-3),
        (yudo.Gamma(0.001, 1), 1e-3, 0.1),
        (yudo.StudentT(0, 1, 3), 1e8, 1),
        (yudo.Weibull(2, 1), 1e-200, 1e-201),
    ],
    ids=repr,
)
def test_intervals_stay_accurate_when_narrow_or_far_out(model, lower, width):
    upper, f = lower + width, exact_density(model)
    with mp.workdps(40):
        span = mp.mpf(upper) - lower
        want = mp.log(mp.quad(lambda t: f(lower + span * t) / f(lower), np.linspace(0, 1, 9)) * span * f(lower))
    assert is_close(model.loglik(Censored([lower], [upper])), float(want), 1e-10, 1e-10)


def test_intervals_are_closed_for_counts():
    model, peer = yudo.Poisson(3), stats.poisson(3)
    assert is_close(
        model.pdf(Censored([2, 1.5, 4], [4, 2.5, np.inf])), [peer.cdf(4) - peer.cdf(1), peer.pmf(2), peer.sf(3)]
    )
    assert is_close(Truncated(model, 1, 2).pdf([0, 1, 2, 3]), [0, 0.4, 0.6, 0])


def test_a_large_censored_sample():
    rng = np.random.default_rng(6)
    life, limit = rng.exponential(5, 300_000), rng.uniform(0, 4, 300_000)
    time, event = np.minimum(life, limit), life < limit
    fit = yudo.fit("exponential", Censored.right("t", "e"), data={"t": time, "e": event})
    rate = event.sum() / time.sum()
    assert is_close([fit.params["rate"], fit.stderr["rate"]], [rate, rate / math.sqrt(event.sum())], 1e-6)
    assert is_close(fit.loglik, event.sum() * (math.log(rate) - 1), 0, 1e-6)


def test_censored_rows_can_be_ranked():
    y = yudo.LogNormal(3, 0.8).sample(1500, seed=0)
    ranking = yudo.compare(Censored.left(np.maximum(y, 12), y > 12))
    assert isinstance(ranking.best.model, yudo.LogNormal)
    assert "left-censored" in str(ranking)


def test_a_censored_boundary_is_tested_by_its_large_sample_law():
    y = yudo.Lomax(8, 8).sample(400, seed=1)
    rows = Censored.right(np.minimum(y, 4), y < 4)
    test = yudo.lr_test(yudo.fit("exponential", rows), yudo.fit("lomax", rows))
    assert is_close(test.pvalue, stats.chi2.sf(test.statistic, 1) / 2)


@pytest.mark.parametrize(
    ("model", "y", "error", "message"),
    [
        ("weibull", Censored([1, 3], [2, 2]), yudo.DataError, "row 1 has 3 and 2"),
        ("weibull", Censored.right([1, 2], [1, 2]), yudo.DataError, "status == 2"),
        ("weibull", Censored([1, -3], [2, -1]), yudo.DataError, "interval from -3 to -1"),
        ("weibull", Censored([1, np.nan], [2, 3]), yudo.DataError, "missing"),
        ("poisson", Censored([1, 1.2], [2, 1.8]), yudo.DataError, "row 1"),
        ("Truncated(Weibull(), low=2)", [3, 1], yudo.DataError, "from 2 to inf"),
        ("weibull", Censored.left([1, 2], [0, 0]), yudo.FitError, "All rows are left-censored"),
        ("weibull", Censored.right([1, 2, 3], [0, 0, 1]), yudo.FitError, "Every row allows the value 3"),
        ("Truncated(Normal(), low=0)", stats.lomax(2).ppf(np.linspace(0.01, 0.99, 50)), yudo.FitError, "mean falls"),
    ],
)
def test_errors_name_their_cause(model, y, error, message):
    with pytest.raises(error, match=message):
        yudo.fit(model, y)
