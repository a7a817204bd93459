"""Formulas in slots."""

import math
import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression
from specimens import CONTINUOUS, DISCRETE, VECTORS, is_close, typical, unfitted

import yudo
from yudo._numerics.arrays import NUMPY


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "t": rng.uniform(1, 9, 300)})
    frame = frame.assign(g=rng.choice(list("abc"), 300), h=rng.choice(["no", "yes"], 300), k=rng.integers(1, 4, 300))
    return frame.assign(y=1 + frame.x + (frame.g == "b") + np.sin(frame.t) + rng.normal(size=300))


SLOTS = [
    pytest.param(truth, param, id=f"{type(truth).__name__}.{param.name}")
    for truth in typical(CONTINUOUS, DISCRETE, VECTORS)
    for param in truth._family.params
    if not (param.known or param.end or param.ndim > 1)
]


@pytest.mark.parametrize(("truth", "param"), SLOTS)
def test_any_slot_takes_a_formula(truth, param):
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, 2000)
    values = param.link.forward(
        NUMPY, param.link.inverse(truth._slots[param.name]) + 0.3 * (x[:, None] if param.ndim else x)
    )
    varying = type(truth)._of(truth._family, truth._slots | {param.name: values})
    y, data = varying.sample(1, rng)[0], {"x": 1e6 + 1e3 * x}
    fit = yudo.fit(unfitted(truth, **{param.name: "~ x"}), y, data=data)
    assert fit.loglik >= varying.loglik(y)
    assert is_close([fit.score(y, data).sum(), fit.dist.loglik(y)], fit.loglik, 0, 1e-5)
    slope = f"{param.name}.x"
    assert np.all(np.abs(fit.params[slope] - 3e-4) < 4 * fit.stderr[slope])


@pytest.mark.parametrize(
    "formula",
    [
        "~ x + g",
        "~ 0 + g",
        "~ g * h + x:g",
        "~ g:h",
        "~ x * g - 1",
        "~ g / x",
        "~ (x + t + h)**2",
        "~ C(k) + log(t) + I(x**2)",
        "~ poly(t, 3):h + bs(x, df=5)",
    ],
)
def test_columns_and_names_are_those_of_the_formula_library(data, formula):
    design = formulaic.model_matrix(formula, data)
    coefficients = np.linalg.lstsq(design, data.y)[0]
    fit = yudo.fit(yudo.Normal(formula), "y", data=data)
    assert is_close(fit.dist.mean, design @ coefficients, 0, 1e-6)
    assert is_close(fit.predict(data[:3]).mean, fit.dist.mean[:3], 1e-8)
    assert fit.n_params == design.shape[1] + 1
    if formula != "~ g:h":
        errors = fit.params["sd"] * np.sqrt(np.diag(np.linalg.inv(design.T @ design)))
        assert is_close([fit.params[f"mean.{name}"] for name in design], coefficients, 0, 1e-6)
        assert is_close([fit.stderr[f"mean.{name}"] for name in design], errors, 1e-5)


def test_every_kind_of_table_and_name(data):
    want = yudo.fit(yudo.Normal("~ log(t) + g + I(x**2)"), "y", data=data).loglik
    odd = data.rename(columns={"t": "time (s)", "x": "ph.ecog", "g": "群"})
    for table in (odd, pl.DataFrame(odd.to_dict("list")), odd.to_dict("list"), odd.astype({"群": "category"})):
        assert is_close(yudo.fit(yudo.Normal("~ np.log(`time (s)`) + 群 + I(ph.ecog^2)"), "y", data=table).loglik, want)


def test_the_baseline_can_be_chosen(data):
    ordered = data.assign(g=pd.Categorical(data.g, ["c", "unused", "a", "b"]))
    assert list(yudo.fit(yudo.Normal("~ g"), "y", data=ordered).params)[1:3] == ["mean.g[T.a]", "mean.g[T.b]"]
    based = yudo.fit(yudo.Normal("~ C(g, base='b')"), "y", data=data)
    assert is_close([based.params["mean.Intercept"], *based.predict({"g": "b"}).mean], data.y[data.g == "b"].mean())


def test_splines_predict_with_the_knots_of_the_fit(data):
    fit = yudo.fit(yudo.Normal("~ x + g + cr(t, df=6)"), "y", data=data)
    grid = np.linspace(1, 9, 9)
    means = fit.predict({"x": np.zeros(9), "g": ["a"] * 9, "t": grid}).mean
    assert is_close(means, 1 + np.sin(grid), 0, 0.6)
    assert is_close(fit.predict({"x": 0, "g": "a", "t": 3}).mean, means[2])


def test_softmax_is_scikit_learns_cross_entropy(data):
    fit = yudo.fit(yudo.Categorical("~ y + x"), "g", data=data)
    peer = LogisticRegression(C=np.inf, tol=1e-10, solver="newton-cholesky").fit(data[["y", "x"]], data.g)
    assert is_close(fit.predict(data).p, peer.predict_proba(data[["y", "x"]]), 1e-5)
    assert is_close(fit.params["p.y"], peer.coef_[1:, 0] - peer.coef_[0, 0], 1e-5, 1e-7)
    assert "p.y[b]" in str(fit)


def test_gamma_and_beta_by_their_means(data):
    rng = np.random.default_rng(1)
    y = rng.gamma(4, np.exp(data.x) / 4)
    by_mean, by_scale = (yudo.fit(yudo.Gamma(**{slot: "~ x"}), y, data=data) for slot in ("mean", "scale"))
    assert is_close(
        by_mean.params["mean.Intercept"], by_scale.params["scale.Intercept"] + math.log(by_scale.params["shape"]), 1e-4
    )
    shares = rng.beta(9 * special.expit(data.x), 9 * special.expit(-data.x))
    fit = yudo.fit(yudo.Beta(mean="~ x"), shares, data=data)

    def loss(v):
        mean = special.expit(v[0] + v[1] * data.x)
        return -stats.beta.logpdf(shares, mean * v[2], (1 - mean) * v[2]).sum()

    assert is_close(list(fit.params.values()), optimize.minimize(loss, [0, 1, 9]).x, 1e-4, 1e-5)


def test_least_absolute_deviations(data):
    fit = yudo.fit(yudo.Laplace("~ x + t"), "y", data=data)
    design = np.column_stack([np.ones(300), data.x, data.t])
    least = -optimize.linprog(-data.y, A_eq=design.T, b_eq=np.zeros(3), bounds=(-1, 1)).fun
    assert is_close(fit.loglik, -300 * (math.log(2 * least / 300) + 1), 0, 1e-5)
    assert is_close(np.diff(fit.confint()["loc.x"]) / 3.92, fit.stderr["loc.x"], 0.4)


def test_an_interval_for_a_new_row_matches_its_closed_form(data):
    fit = yudo.fit(yudo.Normal("~ x"), "y", data=data)
    row, design = np.array([1, 2.5]), np.column_stack([np.ones(300), data.x])
    leverage = row @ np.linalg.solve(design.T @ design, row)
    reach = fit.params["sd"] * math.sqrt(300 * leverage * math.expm1(stats.chi2.ppf(0.95, 1) / 300))
    centre = fit.predict({"x": 2.5}).mean[0]
    assert is_close(fit.interval(lambda d: d.expectation(), data={"x": 2.5}), [centre - reach, centre + reach], 1e-5)
    low, high = fit.interval(lambda d: d.quantile(0.9), data=data[:2])
    assert (low[1], high[1]) == pytest.approx(fit.interval(lambda d: d.quantile(0.9), data=data.iloc[1]))
    with pytest.raises(ValueError, match="needs data="):
        fit.interval(lambda d: d.expectation())


def test_a_boundary_keeps_its_coefficients(data):
    y = np.random.default_rng(0).binomial(10, special.expit(data.x / 2))
    fit, poisson = (yudo.fit(model("~ x"), y, data=data) for model in (yudo.NegativeBinomial, yudo.Poisson))
    assert (fit.status, fit.params["size"], fit.stderr["size"]) == ("boundary", math.inf, None)
    assert is_close(
        [fit.stderr["mean.x"], *fit.confint()["mean.x"]], [poisson.stderr["rate.x"], *poisson.confint()["rate.x"]], 1e-3
    )
    assert is_close(fit.predict(data).expectation(), poisson.dist.rate, 1e-6)


@pytest.mark.parametrize(
    "model", [yudo.Bernoulli("~ x + rare"), yudo.ZeroInflated(yudo.Poisson("~ x + rare"), "~ x")], ids=repr
)
def test_many_rows_give_the_fit_of_their_frequency_table(model):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"x": np.sort(rng.integers(-3, 4, 300_000)), "rare": np.arange(300_000) % 9000 == 0})
    frame["y"] = (
        rng.random(300_000) < special.expit(frame.x / 3)
        if "p" in model._slots
        else rng.poisson(2, 300_000) * (rng.random(300_000) < 0.7)
    )
    fit, table = (
        yudo.fit(model, "y", data=frame),
        yudo.fit(model, "y", data=frame.value_counts().reset_index(), weights="count"),
    )
    assert is_close(fit.loglik, table.loglik, 0, 1e-5)
    for name, error in table.stderr.items():
        assert abs(fit.params[name] - table.params[name]) < 1e-3 * error
        assert is_close(fit.stderr[name], error, 1e-3)


def test_a_factor_with_thousands_of_levels_stays_sparse():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"g": rng.integers(5000, size=100_000), "x": rng.normal(size=100_000)})
    frame["y"] = np.sin(frame.g) + 2 * frame.x + rng.normal(size=100_000)
    tracemalloc.start()
    fit = yudo.fit(yudo.Normal("~ C(g) + x"), "y", data=frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    within = frame[["x", "y"]] - frame.groupby("g").transform("mean")
    assert peak < 100e6
    assert is_close(fit.params["mean.x"], within.x @ within.y / (within.x @ within.x), 1e-8)
    assert is_close(fit.stderr["mean.x"], fit.params["sd"] / np.linalg.norm(within.x), 1e-6)
    assert is_close(np.diff(fit.confint(names="mean.x")["mean.x"]), 2 * 1.959964 * fit.stderr["mean.x"], 1e-3)
    assert is_close(fit.score("y", frame).sum(), fit.loglik)
    with pytest.raises(yudo.FitError, match=r"collinear.*'z'"):
        yudo.fit(yudo.Normal("~ C(g) + z"), "y", data=frame.assign(z=np.cos(frame.g)))


def test_a_raw_cubic_in_years_is_not_mistaken_for_collinear():
    year = np.arange(1990.0, 2025)
    y = np.random.default_rng(0).poisson(50, 35)
    raw, tidy = (yudo.fit(yudo.Poisson(f), y, data={"t": year}) for f in ("~ t + I(t**2) + I(t**3)", "~ poly(t, 3)"))
    assert is_close(raw.loglik, tidy.loglik, 0, 1e-6)


@pytest.mark.parametrize(
    ("model", "change", "error", "message"),
    [
        ("Bernoulli('~ t + x')", lambda d: d.assign(y=d.x > 0), yudo.FitError, r"'p\.x'.*separate"),
        (
            "Bernoulli('~ x + g')",
            lambda d: d.assign(y=(d.y > 1) | (d.g == "c")),
            yudo.FitError,
            r"s 'p\.g\[T\.c\]' have",
        ),
        ("Poisson('~ x + h')", lambda d: d.assign(y=d.k * (d.h == "no")), yudo.FitError, r"rate\.h\[T\.yes\]"),
        ("Categorical('~ x')", lambda d: d.assign(y=np.where(d.x > 1, "z", d.g)), yudo.FitError, r"p\.x"),
        (
            "Normal('~ x + t + z')",
            lambda d: d.assign(z=0.1 * d.x + 1e5),
            yudo.FitError,
            "'z' is a linear combination of 'x',",
        ),
        ("Normal('~ x + z')", lambda d: d.assign(z=0.1), yudo.FitError, "'z' is the same in every row"),
        ("Normal('~ x + z')", lambda d: d.assign(z="one"), yudo.FitError, "z has the single level"),
        ("Normal('~ x + t')", lambda d: d.assign(y=0.1 * d.x + 0.3), yudo.FitError, "no regular maximum"),
        ("Weibull(scale='~ x')", lambda d: d.assign(y=np.exp(d.x)), yudo.FitError, "no regular maximum"),
        (
            "Normal('~ x + g')",
            lambda d: d.assign(g=d.g.where(d.index != 7)),
            yudo.DataError,
            "'g' has 1 missing.*row 7",
        ),
        ("Normal('~ log(x)')", lambda d: d, yudo.DataError, r"log\(x\) in the formula is not finite in row 1"),
        ("Normal('~ x')", lambda d: d.assign(x=d.x.where(d.index != 4, np.inf)), yudo.DataError, "not finite in row 4"),
        ("Normal('~ log(g)')", lambda d: d, yudo.DataError, "column 'g'"),
        ("Normal('~ tt')", lambda d: d, yudo.DataError, "Did you mean 't'"),
    ],
)
def test_errors_name_the_column(data, model, change, error, message):
    with pytest.raises(error, match=message):
        yudo.fit(model, "y", data=change(data))


def test_an_unseen_level_is_refused(data):
    with pytest.raises(yudo.DataError, match="Column 'g' has the level 'd' in row 1"):
        yudo.fit(yudo.Normal("~ g"), "y", data=data).predict({"g": ["a", "d"]})


def test_dropped_rows_are_counted(data):
    holed = data.assign(x=data.x.where(data.index > 4), unused=np.nan)
    fit = yudo.fit(yudo.Normal("~ x", "~ h"), "y", data=holed, missing="drop")
    assert (fit.n_dropped, fit.loglik) == (5, yudo.fit(yudo.Normal("~ x", "~ h"), "y", data=data[5:]).loglik)
    assert "5 rows with missing values" in str(fit)


@pytest.mark.parametrize(
    "formula",
    [
        "~ __import__('os').mkdir('made')",
        "~ I(open('made', 'w'))",
        "~ {x.tofile('made')}",
        "~ np.save('made', x)",
        "~ I([open('made', 'w') for _ in x])",
        "~ log(x, out=x)",
        "~ bs(x, _state=x)",
        "~ poly(x, 100000)",
        "~ I(x + 9**9**9**9)",
        "~ (a + b + c + d + e + f + g + h)**12",
        "~ " + " * ".join(f"v{i}" for i in range(40)),
        "~ " + "log(" * 300 + "x" + ")" * 300,
        "~ x +",
        "~ x:offset(t)",
        "y ~ x",
    ],
    ids=lambda formula: formula[:30],
)
def test_formulas_run_no_code_and_keep_within_limits(data, formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="formula"):
        yudo.fit(yudo.Normal(formula), "y", data=data)
    assert not list(tmp_path.iterdir())


class TestDoubt:
    def test_sandwich_matches_whites_formula(self, data):
        fit = yudo.fit(yudo.Normal("~ x + t"), "y", data=data)
        design = np.column_stack([np.ones(300), data.x, data.t])
        scores, bread = design * (data.y - fit.dist.mean).to_numpy()[:, None], np.linalg.inv(design.T @ design)
        assert is_close(fit.sandwich().vcov[:3, :3], bread @ scores.T @ scores @ bread, 1e-5)
        sums = pd.DataFrame(scores).groupby(data.index // 10).sum().to_numpy()
        assert is_close(fit.sandwich(data.index // 10).vcov[:3, :3], bread @ sums.T @ sums @ bread * 30 / 29, 1e-5)

    def test_both_see_overdispersion(self):
        y = yudo.NegativeBinomial(5, 1).sample(400, seed=0)
        fit = yudo.fit("poisson", y)
        assert is_close(fit.sandwich().stderr["rate"], y.std() / 20, 1e-6)
        resampled = fit.bootstrap(600)
        assert is_close(resampled.stderr["rate"], y.std() / 20, 0.1)
        assert is_close(resampled.confint()["rate"], fit.sandwich().confint()["rate"], 0.03)
        assert "600 bootstrap resamples" in str(resampled)

    def test_clusters_see_through_copied_rows(self):
        life = yudo.Weibull(2, 1).sample(150, seed=0)
        frame = pd.DataFrame({"t": np.minimum(life, 1.2), "e": life < 1.2, "unit": range(150)})
        y = yudo.Censored.right("t", "e")
        once, copied = (yudo.fit("weibull", y, data=rows) for rows in (frame, pd.concat([frame] * 4)))
        assert is_close(copied.sandwich("unit").vcov, once.sandwich().vcov * 150 / 149, 1e-4)
        assert is_close(copied.bootstrap(200, "unit").stderr["shape"], once.sandwich().stderr["shape"], 0.2)
        weighted = yudo.fit("weibull", y, data=frame, weights=np.full(150, 4))
        assert is_close(weighted.sandwich().vcov, copied.sandwich().vcov, 1e-4)


def test_a_large_fit_whose_chances_round_to_one_has_errors():
    x = np.random.default_rng(0).normal(size=300_000)
    fit = yudo.fit("Bernoulli(p='~ x')", (x > 0) ^ (np.arange(len(x)) < 5), data={"x": x})
    assert 0 < fit.stderr["p.x"] < fit.params["p.x"] / 10
