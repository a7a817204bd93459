"""Goodness of fit, likelihood-ratio tests and rankings."""

import json
import math

import numpy as np
import pytest
from scipy import stats
from specimens import is_close

import yudo


class TestGoodnessOfFit:
    def test_statistics_and_pvalues_match_scipys_bootstrap(self):
        y = yudo.Gamma(12, 1).sample(80, seed=2)
        tests = yudo.fit("normal", y).gof(replicates=1500)
        known = stats.norm(y.mean(), y.std())
        assert is_close(tests["ks"].statistic, stats.kstest(y, known.cdf).statistic)
        fixed = stats.goodness_of_fit(stats.norm, y, known_params={"loc": y.mean(), "scale": y.std()}, n_mc_samples=9)
        assert is_close(tests["ad"].statistic, fixed.statistic)
        for name, test in tests.items():
            theirs = stats.goodness_of_fit(stats.norm, y, statistic=name, rng=0).pvalue
            assert is_close(test.pvalue, theirs, 0.4)
        assert tests["ks"].pvalue < stats.kstest(y, known.cdf).pvalue / 1.5

    @pytest.mark.parametrize("truth", [yudo.Exponential(2), yudo.Uniform(0, 1), yudo.Poisson(3)], ids=repr)
    def test_pvalues_are_uniform_under_the_model(self, truth):
        pvalues = [
            [test.pvalue for test in yudo.fit(type(truth)(), truth.sample(60, seed)).gof(39, seed + 999).values()]
            for seed in range(100)
        ]
        assert np.all(np.abs(np.mean(pvalues, axis=0) - 0.5) < 0.1)

    @pytest.mark.parametrize("case", ["right", "binned", "regression"])
    def test_pvalues_are_uniform_for_censored_rows_and_regressions(self, case):
        rng, pvalues = np.random.default_rng(0), []
        for _ in range(150):
            life, other = rng.weibull(2, 300), rng.uniform(0, 2, 300)
            if case == "regression":
                fit = yudo.fit(yudo.Poisson("~ x"), rng.poisson(np.exp(other)), data={"x": other})
            elif case == "right":
                fit = yudo.fit("weibull", yudo.Censored.right(np.minimum(life, other), life <= other))
            else:
                fit = yudo.fit("weibull", yudo.Censored(np.floor(life * 4) / 4, np.floor(life * 4 + 1) / 4))
            pvalues.append([test.pvalue for test in fit.gof().values()])
        assert np.all(np.abs(np.mean(pvalues, axis=0) - 0.5) < 0.08)
        assert np.all(np.mean(np.less(pvalues, 0.05), axis=0) < 0.11)

    def test_wrong_models_are_rejected(self):
        life = yudo.LogNormal(0, 1).sample(5000, seed=0)
        fits = [
            yudo.fit("gamma", life),
            yudo.fit("weibull", yudo.Censored.right(np.minimum(life, 3), life < 3)),
            yudo.fit("poisson", np.round(life)),
            yudo.fit(yudo.Categorical([0.5, 0.5]), ["a"] * 80 + ["b"] * 20),
        ]
        assert all(test.pvalue <= 0.01 for fit in fits for test in fit.gof(99).values())

    def test_chi_square_of_a_frequency_table(self):
        test = yudo.fit("poisson", [0, 1, 2, 3, 4], weights=[109, 65, 22, 3, 1]).gof()["chi2"]
        expected = 200 * np.append(stats.poisson.pmf([0, 1], 0.61), stats.poisson.sf(1, 0.61))
        assert is_close(test.statistic, stats.chisquare([109, 65, 26], expected).statistic)
        assert (test.df, test.pvalue > 0.5) == (1, True)

    def test_angles_may_be_given_in_any_turn(self):
        y = yudo.VonMises(3, 2).sample(50, seed=0)
        first, second = (
            yudo.fit("vonmises", angles).gof(9)["ks"].statistic for angles in (y, y % (2 * np.pi) - 4 * np.pi)
        )
        assert is_close(first, second, 1e-6)


class TestLikelihoodRatio:
    @pytest.mark.parametrize(
        ("small", "large"),
        [
            ("exponential", "weibull"),
            ("Gamma(shape=1)", "gamma"),
            ("lognormal", "generalized gamma"),
            ("gumbel", "gev"),
        ],
    )
    def test_a_regular_null_is_chi_square(self, small, large):
        y = yudo.Gamma(1.3, 1).sample(100, seed=0)
        fits = yudo.fit(small, y), yudo.fit(large, y)
        test = yudo.lr_test(*fits)
        assert (test.method, test.df) == ("chi-square", 1)
        assert is_close(test.pvalue, stats.chi2.sf(2 * (fits[1].loglik - fits[0].loglik), 1))

    @pytest.mark.parametrize(
        ("truth", "large"),
        [
            (yudo.Poisson(3), "negative binomial"),
            (yudo.Poisson(1), "ZeroInflated(Poisson())"),
            (yudo.Normal(0, 1), "student t"),
            (yudo.Exponential(1), "lomax"),
        ],
        ids=repr,
    )
    def test_a_null_on_the_boundary_is_bootstrapped(self, truth, large):
        for seed in range(50):
            y = truth.sample(400, seed)
            fits = yudo.fit(type(truth)(), y), yudo.fit(large, y)
            if 0.5 < (statistic := 2 * (fits[1].loglik - fits[0].loglik)) < 2.5:
                break
        test = yudo.lr_test(*fits, replicates=300)
        assert "bootstrap" in test.method
        assert is_close(test.pvalue, stats.chi2.sf(statistic, 1) / 2, 0.45)

    def test_regressions(self):
        rng = np.random.default_rng(0)
        data = {"x": rng.normal(size=80), "z": rng.normal(size=80), "g": rng.choice(list("abc"), 80)}
        y = rng.poisson(np.exp(1 + data["x"] / 3))

        def test(small, large):
            return yudo.lr_test(yudo.fit(small, y, data=data), yudo.fit(large, y, data=data), replicates=19)

        assert test("Poisson('~ x')", "Poisson('~ poly(x, 2) + g')").df == 3
        assert test("poisson", "Poisson('~ x')").method == "chi-square"
        assert "bootstrap" in test("Poisson('~ x')", "NegativeBinomial('~ x')").method
        with pytest.raises(ValueError, match="not a special case"):
            test("Poisson('~ z')", "Poisson('~ x + g')")

    def test_misuse_is_refused(self):
        y = yudo.Weibull(3, 1).sample(100, seed=0)
        for small, large, message in [
            (yudo.fit("weibull", y), yudo.fit("exponential", y), "fewer parameters"),
            (yudo.fit("exponential", y), yudo.fit("weibull", y + 1), "same rows"),
            (yudo.fit("exponential", y), yudo.fit("lognormal", y), "not a special case"),
        ]:
            with pytest.raises(ValueError, match=message):
                yudo.lr_test(small, large)


def names(ranking):
    return [type(fit.model).__name__ for fit in ranking.fits]


class TestCompare:
    @pytest.mark.parametrize("size", [300, 20_000])
    def test_every_suitable_family_is_ranked_as_if_fitted_alone(self, size):
        y = yudo.Weibull(1.5, 2).sample(size, seed=0)
        ranking = yudo.compare(y)
        assert len(ranking.fits) + len(ranking.failures) == 24
        assert "Weibull" in names(ranking)[:3]
        assert is_close([fit.loglik for fit in ranking], [yudo.fit(fit.model, y).loglik for fit in ranking], 0, 1e-6)
        aics = np.array([fit.aic for fit in ranking])
        assert np.all(np.diff(aics) >= 0)
        assert is_close(ranking.delta_aic, aics - aics[0])
        assert is_close(ranking.akaike_weights[1] / ranking.akaike_weights[0], math.exp((aics[0] - aics[1]) / 2))
        assert is_close(sum(ranking.akaike_weights), 1)
        assert json.loads(json.dumps(ranking.to_dict(), allow_nan=False))["ranking"][0]["delta_aic"] == 0

    def test_whole_numbers_are_of_one_kind_and_the_choice_is_told(self):
        y = yudo.Poisson(9).sample(200, seed=0)
        counts = yudo.compare(y)
        assert set(names(counts)) == {"Poisson", "Geometric", "NegativeBinomial"}
        assert "models='continuous'" in str(counts)
        assert "Poisson" not in names(yudo.compare(y, "continuous"))
        assert "models='discrete'" in str(yudo.compare(np.round(yudo.Gamma(3, 400).sample(99, seed=0))))
        with pytest.raises(yudo.DataError, match="not on one scale"):
            yudo.compare(y, ["poisson", "normal"])

    def test_failures_are_listed_with_their_reason(self):
        ranking = yudo.compare([0, 0.4, 1.2, 2.5, 0.1, 7, 0.9])
        assert "row 0 of y holds 0" in ranking.failures["Gamma"]
        assert "Exponential" in names(ranking)
        assert "Failed: " in str(ranking)
        with pytest.raises(yudo.FitError, match="None of the 2 models"):
            yudo.compare([1.5, 1.5], ["normal", "gamma"])

    def test_other_kinds_of_data(self):
        assert names(yudo.compare(["a", "b", "a"])) == ["Categorical"]
        assert names(yudo.compare([0, 1, 1, 0, 1]))[0] == "Bernoulli"
        assert "Beta" in names(yudo.compare(yudo.Beta(2, 3).sample(50, seed=0)))
        assert "Gamma" not in names(yudo.compare(yudo.Normal(0, 1).sample(50, seed=0)))
        assert names(yudo.compare(yudo.Dirichlet([2, 3, 4]).sample(50, seed=0))) == ["Dirichlet"]
        with pytest.raises(yudo.DataError, match="'n/a'"):
            yudo.compare([1.5, 2.5, "n/a", 4.0])

    def test_held_out_rows_can_do_the_ranking(self):
        y = yudo.LogNormal(0, 1).sample(4000, seed=0)
        ranking = yudo.compare(y, ["normal", "lognormal"], holdout=0.25)
        mean, error = ranking.held_out[0]
        assert (names(ranking)[0], ranking.best.n_obs) == ("LogNormal", 3000)
        assert abs(mean + stats.lognorm(1).entropy()) < 4 * error < 0.2

    def test_labels_stay_text(self):
        fit = yudo.fit("categorical", ["<script>", "[bold]x", "\x1b[31m"])
        assert "<script>" not in fit._repr_html_() + fit.summary()._repr_html_()
        assert "\x1b" not in str(fit)
        assert "[bold]x" in str(fit)
