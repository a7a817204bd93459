"""Plots show the right numbers, for every kind of result."""

import io

import numpy as np
import pytest
from results import CASES, DATA, made
from scipy import stats

import yudo
from yudo._data.empirical import empirical
from yudo._results.pictures.residuals import quantile_residuals


def line(figure, label=None, panel=0):
    axes = figure.axes[panel]
    if label is None:
        return max(axes.lines, key=lambda own: len(own.get_xdata())).get_xydata().T
    labels = [text.get_text() for text in axes.get_legend().get_texts()]
    handle = axes.get_legend().legend_handles[labels.index(label)]
    alike = (own for own in axes.lines if (own.get_color(), own.get_ls()) == (handle.get_color(), handle.get_ls()))
    return next(alike).get_xydata().T


@pytest.mark.parametrize("name", CASES)
def test_every_result_draws_without_a_warning(name):
    figure = made(name).plot()
    figure.savefig(io.BytesIO(), dpi=30)
    assert all(axes.has_data() for axes in figure.axes)


def test_the_density_and_its_histogram_each_hold_all_the_mass():
    fit = made("family")
    x, y = line(figure := fit.plot("density"), "fit")
    assert y == pytest.approx(stats.gamma.pdf(x, fit.params["shape"], scale=fit.params["scale"]))
    bars = figure.axes[0].patches[0].get_data()
    assert bars.values @ np.diff(bars.edges) == pytest.approx(1)


def test_a_mixture_shows_its_components():
    figure = made("mixture").plot()
    assert line(figure, "component 0")[1] + line(figure, "component 1")[1] == pytest.approx(line(figure, "fit")[1])


def test_kaplan_meier_agrees_with_scipy_from_either_side():
    time, event = np.round(DATA["life"], 1), DATA["failed"]
    theirs = stats.ecdf(stats.CensoredData.right_censored(time, ~event)).cdf
    ours = empirical(time, np.where(event, time, np.inf), None)
    assert ours.cdf == pytest.approx(theirs.evaluate(ours.x))
    mirrored = empirical(np.where(event, -time, -np.inf), -time, np.full(len(time), 2.0))
    assert mirrored.at(-ours.x - 0.01) == pytest.approx(1 - ours.cdf)


def test_turnbull_is_isotonic_regression_for_current_status_data():
    from scipy.optimize import isotonic_regression

    rng = np.random.default_rng(0)
    seen = rng.integers(1, 9, 300) / 4
    has_failed = rng.exponential(size=300) <= seen
    ours = empirical(np.where(has_failed, -np.inf, seen), np.where(has_failed, seen, np.inf), None)
    shares, counts = zip(*((has_failed[seen == t].mean(), (seen == t).sum()) for t in ours.x), strict=True)
    assert ours.cdf == pytest.approx(isotonic_regression(shares, weights=counts).x, abs=2e-3)


def test_the_profile_is_the_likelihood():
    x, y = line((fit := yudo.fit("exponential", DATA["life"][:8])).plot("profile"))
    assert y == pytest.approx([yudo.Exponential(rate).loglik(DATA["life"][:8]) - fit.loglik for rate in x], abs=0.02)
    assert y.min() < -4


def test_prior_times_likelihood_is_the_posterior():
    figure = yudo.posterior("Bernoulli(p=Beta(6, 6))", [1, 1, 1, 1, 0]).plot()
    (x, prior), (_, likelihood), (_, post) = (
        line(figure, name) for name in ("prior", "likelihood, scaled", "posterior")
    )
    assert np.array([prior, post]) == pytest.approx(stats.beta.pdf(x, [[6], [10]], [[6], [7]]))
    assert x[likelihood.argmax()] == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("kind", ["probability", "return_levels", "residuals", "history"])
def test_plots_on_request(kind):
    fit = yudo.fit("weibull", yudo.Censored.right("life", "failed"), data=DATA)
    figure = fit.plot(kind)
    if kind == "probability":
        x, y = line(figure, "fit")
        assert np.diff(y) / np.diff(np.log(x)) == pytest.approx(fit.params["shape"])
    if kind == "return_levels":
        periods, levels = line(figure, "fit")
        assert fit.dist.sf(levels) == pytest.approx(1 / periods)
    assert figure.axes[0].has_data()


def test_residuals_of_counts_are_standard_normal():
    x = np.random.default_rng(0).normal(size=4000)
    fit = yudo.fit("Poisson(rate='~ x')", yudo.Poisson(np.exp(x - 1)).sample(1, 0)[0], data={"x": x})
    assert stats.kstest(quantile_residuals(fit.dist, fit._rows), "norm").pvalue > 0.01


def test_a_million_rows_become_few_points():
    figure = yudo.compare(yudo.Gamma(2, 3).sample(10**6, 0), ["gamma", "weibull"]).plot()
    assert max(len(own.get_xdata()) for axes in figure.axes for own in axes.lines) < 1000


def test_labels_stay_text_and_japanese_has_a_font():
    figure = yudo.fit("categorical", "$\\frac$ 風速", data={"$\\frac$ 風速": ["表", "$\\bad{$", "_x\n"]}).plot()
    figure.savefig(io.BytesIO(), dpi=30)
    assert "風速" in figure.axes[0].get_xlabel()
