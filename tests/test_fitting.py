"""The contract that fitting keeps for every family, and its closed forms, edges and refusals."""

import math
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, stats
from specimens import CONTINUOUS, DISCRETE, VECTORS, every, is_close, parameters, typical, unfitted

import yudo

TYPICAL = typical(CONTINUOUS, DISCRETE, VECTORS)
COIN = [1, 1, 1, 1, 0]


def each(models):
    return pytest.mark.parametrize("truth", models, ids=repr)


def test_the_coin():
    likelihoods = [math.exp(yudo.Bernoulli(p).loglik(COIN)) for p in (0.5, 0.6, 0.7, 0.8, 0.9)]
    assert np.round(likelihoods, 3).tolist() == [0.031, 0.052, 0.072, 0.082, 0.066]
    for method in ("exact", "newton", "gradient"):
        fit = yudo.fit(yudo.Bernoulli(), COIN, method=method)
        assert (fit.method, fit.params["p"]) == (method, pytest.approx(0.8, abs=1e-7))
        assert np.all(np.diff(fit.history) > -1e-12)
    assert is_close(-fit.score(COIN).mean(), -(0.8 * math.log(0.8) + 0.2 * math.log(0.2)))


@each(TYPICAL)
def test_parameters_are_recovered(truth):
    y = truth.sample(2500, seed=1)
    fit = yudo.fit(unfitted(truth), y)
    assert (fit.status, fit.loglik_kind, fit.n_obs) == ("converged", "exact", 2500)
    assert is_close([fit.score(y).sum(), fit.dist.loglik(y)], fit.loglik, 0, 1e-7)
    assert is_close([fit.aic, fit.bic], fit.n_params * np.array([2, math.log(2500)]) - 2 * fit.loglik)
    intervals = fit.confint(0.9999)
    for name, value in parameters(truth).items():
        assert np.all((intervals[name][0] <= value) & (value <= intervals[name][1])), name
    assert fit.vcov.shape == (len(fit.vcov_names),) * 2
    errors = [np.ravel(error) for error in fit.stderr.values() if error is not None]
    assert is_close(np.sqrt(np.diag(fit.vcov)), np.concatenate([[], *errors]))
    assert len(fit.sample(3, seed=0)) == 3
    assert type(truth).__name__ in str(fit)


@each(every(CONTINUOUS, DISCRETE, VECTORS))
@pytest.mark.parametrize("size", [12, 200, 20_000])
def test_no_fit_ends_below_the_truth(truth, size):
    y = truth.sample(size, seed=size)
    try:
        fit = yudo.fit(unfitted(truth), y)
    except yudo.FitError:
        assert size == 12
        assert isinstance(truth, yudo.GEV | yudo.GeneralizedPareto)
        return
    assert fit.loglik >= truth.loglik(y) - 1e-7
    assert is_close(fit.dist.loglik(y), fit.loglik, 1e-10, 1e-6)


@each(typical(CONTINUOUS))
def test_no_fit_ends_below_scipys(truth):
    y, peer = truth.sample(300, seed=2), truth.to_scipy().dist
    fixed = {"floc": 0} if truth._family.support.low == 0 else {}
    fixed |= {"fscale": 1} if isinstance(truth, yudo.Beta | yudo.VonMises) else {}
    with np.errstate(all="ignore"):
        theirs = peer.logpdf(y, *peer.fit(y, **fixed)).sum()
    assert yudo.fit(unfitted(truth), y).loglik >= theirs - 1e-7


@each(TYPICAL)
def test_methods_agree(truth):
    y = truth.sample(300, seed=3)
    auto = yudo.fit(unfitted(truth), y)
    for method in ("newton", "gradient"):
        fit = yudo.fit(unfitted(truth), y, method=method)
        assert is_close(fit.loglik, auto.loglik, 0, 1e-5)
        for name, error in auto.stderr.items():
            # Every point between the middle two values is a median.
            slack = 0.3 if isinstance(truth, yudo.Laplace) else 1e-3
            assert np.all(np.abs(fit.params[name] - auto.params[name]) <= slack * (0 if error is None else error))


@each([truth for truth in typical(CONTINUOUS) if not isinstance(truth, yudo.Beta | yudo.VonMises)])
@pytest.mark.parametrize("unit", [1e-9, 1e12, 1e150])
def test_units_do_not_matter(truth, unit):
    y = truth.sample(200, seed=4)
    plain, scaled = yudo.fit(unfitted(truth), y), yudo.fit(unfitted(truth), y * unit)
    assert is_close(scaled.loglik, plain.loglik - 200 * math.log(unit), 0, 1e-6)
    median = lambda d: d.quantile(0.5)  # noqa: E731
    assert is_close(np.divide(scaled.interval(median), unit), plain.interval(median), 1e-3)


@each([truth for truth in typical(CONTINUOUS) if truth._family.support.low < 0 and "kappa" not in truth._slots])
def test_a_large_offset_does_not_matter(truth):
    y = np.round(truth.sample(200, seed=4) * 1024) / 1024
    plain, moved = yudo.fit(unfitted(truth), y), yudo.fit(unfitted(truth), y + 2.0**40)
    assert is_close(moved.loglik, plain.loglik, 0, 1e-6)
    assert all(error is moved.stderr[k] or is_close(moved.stderr[k], error, 1e-4) for k, error in plain.stderr.items())


@each(TYPICAL)
@pytest.mark.parametrize("size", [150, 9000])
def test_weights_equal_repeated_rows(truth, size):
    y, weights = truth.sample(size, seed=5), np.random.default_rng(5).integers(0, 4, size)
    weighted, repeated = yudo.fit(unfitted(truth), y, weights=weights), yudo.fit(unfitted(truth), y.repeat(weights, 0))
    assert is_close([weighted.loglik, weighted.bic], [repeated.loglik, repeated.bic], 0, 1e-6)
    for name, error in repeated.stderr.items():
        assert is_close(weighted.params[name], repeated.params[name], 1e-5, 1e-6)
        assert error is weighted.stderr[name] or is_close(weighted.stderr[name], error, 1e-3)


@each([truth for truth in TYPICAL if len(parameters(truth)) > 1])
def test_fixing_a_parameter_at_its_estimate_changes_nothing(truth):
    y = truth.sample(400, seed=6)
    full = yudo.fit(unfitted(truth), y)
    for name, value in full.params.items():
        fit = yudo.fit(unfitted(truth, **{name: value}), y)
        assert name not in fit.params
        assert is_close(fit.loglik, full.loglik, 0, 1e-6)


@each(typical(CONTINUOUS))
def test_a_large_sample_gets_the_maximum_of_all_its_rows(truth):
    y = truth.sample(300_000, seed=7)
    fit = yudo.fit(unfitted(truth), y)
    assert is_close(fit.dist.loglik(y), fit.loglik, 0, 1e-6)
    for name, error in fit.stderr.items():
        for step in (-0.002, 0.002) if error else ():
            assert type(truth)(**fit.params | {name: fit.params[name] + step * error}).loglik(y) <= fit.loglik + 1e-8


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_size_of_the_weights_does_not_move_the_estimates(scale):
    y = yudo.GEV(0, 1, 0.1).sample(100, seed=0)
    assert yudo.fit("gev", y, weights=np.full(100, scale)).params == pytest.approx(yudo.fit("gev", y).params, abs=1e-5)


def test_standard_errors_match_the_expected_information_where_it_is_known():
    y = yudo.Gamma(3, 2).sample(500, seed=0)
    fit = yudo.fit("gamma", y)
    shape, scale = fit.params.values()
    information = 500 * np.array([[stats.loggamma.var(shape), 1 / scale], [1 / scale, shape / scale**2]])
    assert is_close(fit.vcov, np.linalg.inv(information), 1e-5)
    laplace = yudo.fit("laplace", y)
    assert is_close(list(laplace.stderr.values()), laplace.params["scale"] / math.sqrt(500))


@pytest.mark.parametrize(
    ("model", "y", "limit", "edges"),
    [
        ("lomax", np.linspace(1, 3, 30), "exponential", {"shape": math.inf, "scale": math.inf}),
        ("gompertz", stats.lomax(2).ppf(np.linspace(0.01, 0.99, 40)), "exponential", {"shape": 0}),
        ("BetaBinomial(n=10)", [4, 5, 5, 6, 5, 4], "Binomial(n=10)", {"a": math.inf, "b": math.inf}),
        ("burr", stats.beta(3, 2).ppf(np.linspace(0.01, 0.99, 80)), "weibull", {"k": math.inf}),
        ("burr", stats.pareto(2).ppf(np.linspace(0.01, 0.99, 30)), "pareto", {"c": math.inf, "k": 0}),
        ("generalized gamma", stats.pareto(2).ppf(np.linspace(0.01, 0.99, 20)), "pareto", {"q": -math.inf}),
        ("skew normal", stats.expon.ppf(np.linspace(0.01, 0.99, 20)), "Shifted(HalfNormal())", {"shape": math.inf}),
        ("ZeroInflated(Poisson())", [1, 2, 2, 3, 0, 1, 2], "poisson", {"p_zero": 0}),
        ("negative binomial", [0, 0, 0], "poisson", {"mean": 0}),
        ("geometric", [0, 0, 0], "poisson", {"p": 1}),
    ],
)
@pytest.mark.parametrize("method", ["auto", "newton"])
def test_a_supremum_at_an_edge_is_a_boundary(model, y, limit, edges, method):
    fit = yudo.fit(model, y, method=method)
    assert fit.status == "boundary"
    assert is_close([fit.loglik, fit.dist.loglik(y)], yudo.fit(limit, y).loglik, 0, 1e-8)
    for name, edge in edges.items():
        low, high = fit.confint()[name]
        assert (fit.params[name], fit.stderr[name]) == (edge, None)
        assert low < high
        assert edge in (low, high)
    assert "Boundary" in str(fit)


def test_the_highest_of_several_peaks_is_found():
    rng = np.random.default_rng(0)
    grid = np.linspace(-60, 60, 24_001)[:, None]
    for _ in range(15):
        y = rng.choice([-40, -10, 5, 35], 14) + rng.normal(size=14) * rng.choice([0.3, 3], 14)
        for model, peer in ((yudo.Cauchy(scale=0.5), stats.cauchy(0, 0.5)), (yudo.StudentT(scale=1, df=2), stats.t(2))):
            assert yudo.fit(model, y).loglik >= peer.logpdf(y - grid).sum(axis=1).max() - 1e-9


def test_symmetric_data_leave_a_skew_normal_at_zero():
    y = stats.t(8).ppf(np.linspace(0.01, 0.99, 99))
    assert yudo.fit("skewnormal", y).loglik >= yudo.fit("normal", y).loglik


def test_a_start_is_tried_but_cannot_make_the_fit_worse():
    y = yudo.Weibull(2, 3).sample(80, seed=0)
    assert is_close(yudo.fit("weibull", y, start={"shape": 400, "scale": 1e-3}).loglik, yudo.fit("weibull", y).loglik)
    with pytest.raises(ValueError, match="Did you mean 'shape'"):
        yudo.fit("weibull", y, start={"shap": 1})
    with pytest.raises(ValueError, match="must be positive"):
        yudo.fit("weibull", y, start={"shape": -1})


def test_a_spread_known_for_each_row_weights_the_mean():
    data = {"y": [1.0, 2.0, 6.0], "sd": [1.0, 2.0, 4.0]}
    fit = yudo.fit(yudo.Normal(sd="sd"), "y", data=data)
    assert is_close(fit.params["mean"], np.average(data["y"], weights=[1, 1 / 4, 1 / 16]))
    assert is_close(fit.stderr["mean"], (1 + 1 / 4 + 1 / 16) ** -0.5)


def test_dirichlet_with_many_parts():
    y = yudo.Dirichlet(np.linspace(0.5, 4, 40)).sample(300, seed=0)
    alpha = yudo.fit("dirichlet", y).params["alpha"]
    best = optimize.minimize(lambda u: -stats.dirichlet.logpdf(y.T, np.exp(u)).sum(), np.log(alpha), method="L-BFGS-B")
    assert is_close(np.exp(best.x), alpha, 1e-5)


class TestLabels:
    def test_categories_are_sorted_and_may_be_declared(self):
        fit = yudo.fit("categorical", ["b", "a", "b", "c"])
        assert (fit.params["p"].tolist(), fit.dist.categories) == ([0.25, 0.5, 0.25], ["a", "b", "c"])
        assert fit.score(["b", "new"]).tolist() == [math.log(0.5), -math.inf]
        assert set(fit.sample(50, seed=0)) == {"a", "b", "c"}
        declared = yudo.fit(yudo.Categorical(categories=["b", "z", "a"]), ["b", "a", "b"])
        assert (declared.status, declared.n_params) == ("boundary", 2)
        assert is_close(declared.params["p"], [2 / 3, 0, 1 / 3])
        assert is_close(declared.confint()["p"][1][1], 1 - math.exp(-stats.chi2.ppf(0.95, 1) / 6))
        with pytest.raises(yudo.DataError, match="'c', which is not among"):
            yudo.fit(yudo.Categorical(categories=["a", "b"]), ["a", "c"])

    def test_one_hot_rows_equal_labels(self):
        rows = np.eye(3)[[0, 2, 2, 1]]
        fit = yudo.fit("categorical", rows)
        assert fit.loglik == yudo.fit("categorical", [7, 9, 9, 8]).loglik == pytest.approx(fit.score(rows).sum())
        with pytest.raises(yudo.DataError, match="Row 1 of y is not one-hot"):
            yudo.fit("categorical", [[1, 0], [1, 1]])

    def test_many_labels(self):
        labels = [f"w{i % 60_000}" for i in range(100_000)] + ["x" * 1_000_000]
        fit = yudo.fit("categorical", labels)
        assert fit.n_params == len(fit.stderr["p"]) - 1 == len(fit.confint()["p"][0]) - 1 == 60_000
        assert "more estimates" in str(fit)

    def test_two_labels_need_a_success(self):
        fit = yudo.fit(yudo.Bernoulli(success="表"), ["表", "裏", "表", "表"])
        assert fit.params == {"p": 0.75}
        assert is_close(fit.score(["裏"]), math.log(0.25))
        assert set(fit.sample(40, seed=0)) == {"表", "裏"}
        assert yudo.fit(yudo.Bernoulli(success=2), [1, 2, 2, 2]).params == {"p": 0.75}
        with pytest.raises(yudo.DataError, match="success="):
            yudo.fit("bernoulli", ["yes", "no"])
        with pytest.raises(yudo.DataError, match="Did you mean 'yes'"):
            yudo.fit(yudo.Bernoulli(success="Yes"), ["yes", "no"])


VALUES = [3.0, 1.0, 4.0, 1.0, 5.0]


@pytest.mark.parametrize(
    "y",
    [
        tuple(VALUES),
        np.array(VALUES, np.uint8),
        np.array(VALUES, object),
        np.array(VALUES)[:, None],
        pd.Series(VALUES, index=[9, 7, 5, 3, 1]).astype("Int64"),
        pd.Series(VALUES, dtype="category"),
        pd.DataFrame({"x": VALUES}),
        pl.Series(VALUES).cast(pl.Decimal(5, 1)),
        pl.DataFrame({"x": VALUES}),
    ],
    ids=lambda y: type(y).__name__,
)
def test_every_kind_of_column_gives_the_same_fit(y):
    assert yudo.fit("gamma", y).params == yudo.fit("gamma", VALUES).params


@pytest.mark.parametrize(
    "y",
    [
        [*VALUES, None],
        [*VALUES, math.nan],
        [*VALUES, pd.NA],
        pd.Series([*VALUES, None], dtype="Float64"),
        pl.Series([*VALUES, None]),
        np.ma.masked_equal([*VALUES, -999], -999),
    ],
    ids=lambda y: type(y).__name__,
)
def test_missing_values_are_refused_or_dropped_and_counted(y):
    with pytest.raises(yudo.DataError, match="1 missing value, first in row 5"):
        yudo.fit("gamma", y)
    fit = yudo.fit("gamma", y, missing="drop")
    assert (fit.n_dropped, fit.params) == (1, yudo.fit("gamma", VALUES).params)
    assert yudo.fit("gamma", y, weights=[1, 1, 1, 1, 1, 0]).params == pytest.approx(fit.params)


@pytest.mark.parametrize(
    ("model", "y", "options", "message"),
    [
        ("normal", [], {}, "empty"),
        ("normal", [1, math.inf], {}, "row 1 of y holds inf"),
        ("normal", [1, "2", "two"], {}, "row 2 holds the text 'two'"),
        ("normal", [[1, 2], [3, 4]], {}, "one column"),
        ("normal", np.array(["2020-01-01"], "datetime64"), {}, "Convert them"),
        ("normal", [1, 2], {"weights": [1, -1]}, "not negative"),
        ("normal", [1, 2], {"weights": [0, 0]}, "No rows are left"),
        ("normal", [1, 2], {"weights": [1]}, "has 1 rows"),
        ("normal", "hieght", {"data": {"height": [1, 2]}}, "Did you mean 'height'"),
        ("gamma", [1, math.nan, -2], {"missing": "drop"}, "row 2 of y holds -2"),
        ("beta", [0.5, 1], {}, "strictly between"),
        ("Binomial(n=3)", [1, 4], {}, "from 0 to 3"),
        ("Binomial(n='n')", "y", {"data": {"y": [1, 1], "n": [2, 2.5]}}, "whole number"),
        ("Pareto(scale=2)", [1, 4], {}, "from 2 to inf"),
        ("bernoulli", [0, 1, 2], {}, "row 2"),
        ("dirichlet", [[50, 50], [20, 80]], {}, "Divide each row"),
        ("multivariate normal", [1, 2, 3], {}, "two columns or more"),
    ],
)
def test_bad_data_name_their_cause(model, y, options, message):
    with pytest.raises(yudo.DataError, match=message):
        yudo.fit(model, y, **options)


@each([truth for truth in typical(CONTINUOUS) if len(parameters(truth)) > 1])
@pytest.mark.parametrize("size", [1, 30])
def test_constant_data_have_no_maximum(truth, size):
    with pytest.raises(yudo.FitError, match="constant"):
        yudo.fit(unfitted(truth), [0.3] * size)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        ("exponential", [0, 0], "without bound"),
        ("Normal(mean=1)", [1, 1], "without bound"),
        ("Weibull(scale=2)", [2, 2], "no regular maximum"),
        ("cauchy", [1, 1, 1, 1, 2, 5], "no regular maximum"),
        ("generalized pareto", np.linspace(0.1, 1, 10), "no regular maximum"),
        ("multivariate normal", [[1, 2], [2, 4], [4, 8]], "singular"),
        ("multivariate normal", [[1, 0.1], [2, 0.1], [4, 0.1]], "Column 1 is constant"),
        ("dirichlet", [[0.2, 0.8]] * 3, "All rows are the same"),
    ],
)
def test_a_missing_maximum_names_its_cause(model, y, message):
    with pytest.raises(yudo.FitError, match=message):
        yudo.fit(model, y)


def test_unsuitable_methods_are_refused():
    for method, message in (("exact", "no closed-form"), ("em", "latent"), ("newtn", "Did you mean 'newton'")):
        with pytest.raises(ValueError, match=message):
            yudo.fit("weibull", VALUES, method=method)


def test_changing_the_data_afterwards_cannot_corrupt_a_result():
    small, large = (yudo.Laplace(0, 1).sample(size, seed=0) for size in (100, 300_000))
    expected = yudo.fit("laplace", small.copy()).confint()
    fits = yudo.fit("laplace", small), yudo.fit("laplace", large)
    small *= 2
    large[5] += 1
    assert fits[0].confint() == expected
    with pytest.raises(yudo.DataError, match="changed in place"):
        fits[1].confint()


def test_built_in_fits_import_nothing_heavy():
    code = "import sys, yudo; print(yudo.compare([1.5, 2.5, 4, 9, 3]).best); "
    code += "assert not {'jax', 'pandas', 'polars', 'scipy.stats', 'scipy.optimize'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
