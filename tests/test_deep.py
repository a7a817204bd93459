"""VAEs and diffusion models: their scores are log-likelihoods, and their training is safe."""

import math
import os
import signal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import integrate, special, stats

import yudo
from yudo._deep import feed
from yudo._deep.process import Continuous, cos_sin
from yudo.sklearn import Estimator

LOADINGS = np.random.default_rng(0).normal(size=(2, 6)) * [1, 10, 0.1, 1, 5, 1]
LINEAR = stats.multivariate_normal(np.arange(6) * 50.0, LOADINGS.T @ LOADINGS + np.diag([0.3, 9, 0.01, 1, 2, 0.2]))
CLUSTERS = yudo.Mixture(
    [yudo.MultivariateNormal(mean, [[0.3, c], [c, 0.3]]) for mean, c in (([-2, 0], 0.2), ([2, 1], -0.1), ([0, 4], 0))],
    weights=[0.5, 0.3, 0.2],
)
SMALL = CLUSTERS.sample(600, seed=5)
QUICK = {"VAE": yudo.VAE(epochs=5, hidden=8), "Diffusion": yudo.Diffusion(epochs=5, hidden=8)}
each_model = pytest.mark.parametrize("model", QUICK.values(), ids=QUICK)


def shortfall(truth, scores):
    gaps = truth - scores
    return gaps.mean(), gaps.std() / math.sqrt(len(gaps))


def test_a_vae_nears_the_density_of_linear_gaussian_data():
    rng = np.random.default_rng(1)
    x, new = LINEAR.rvs(8000, rng), LINEAR.rvs(1500, rng)
    fit = yudo.fit(yudo.VAE(epochs=25), x)
    gap, error = shortfall(LINEAR.logpdf(new), scores := fit.score(new))
    assert -3 * error < gap < 0.15
    terms = fit.elbo_terms(new)
    assert terms["kl"].min() > 0
    assert (terms["reconstruction"] - terms["kl"]).mean() < scores.mean()
    assert fit.elbo < fit.loglik
    assert (fit.loglik_kind, fit.status) in {("importance", "budget"), ("importance", "converged")}
    draws = fit.sample(20_000, seed=0)
    assert np.corrcoef(draws.T) == pytest.approx(np.corrcoef(x.T), abs=0.06)
    assert np.abs((fit.decode(fit.encode(new)) - new) / x.std(axis=0)).mean() < 0.4


def test_a_diffusion_model_nears_the_density_of_a_mixture():
    fit, new = yudo.fit(yudo.Diffusion(epochs=60), CLUSTERS.sample(10_000, seed=1)), CLUSTERS.sample(1000, seed=2)
    for kind in ("flow", "elbo"):
        gap, error = shortfall(CLUSTERS.logpdf(new), fit.score(new, kind=kind))
        assert -3 * error < gap < 0.1
    xs, ys = np.linspace(-6, 6, 49), np.linspace(-4, 8, 49)
    density = np.exp(fit.score(np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 2))).reshape(49, 49)
    assert integrate.trapezoid(integrate.trapezoid(density, xs), ys) == pytest.approx(1, abs=0.01)
    for method in ("ancestral", "deterministic"):
        draws = fit.sample(3000, seed=0, method=method)
        assert CLUSTERS.responsibilities(draws).mean(axis=0) == pytest.approx([0.5, 0.3, 0.2], abs=0.04)
        assert CLUSTERS.logpdf(draws).mean() == pytest.approx(CLUSTERS.logpdf(new).mean(), abs=0.2)


class ExactForNormals(Continuous):
    sd: float

    def velocity(self, w, log_sigma):
        cos, sin = cos_sin(log_sigma[:, None])
        return cos * sin * (1 - self.sd**2) * w / (cos**2 * self.sd**2 + sin**2)


@pytest.mark.parametrize("sd", [1.0, 0.3, 2.0])
def test_with_the_exact_denoiser_the_bound_and_the_flow_are_the_log_likelihood(sd):
    x = np.random.default_rng(0).normal(5, 3, (500, 1))
    fit = yudo.fit(yudo.Diffusion(epochs=0.01, hidden=2), x)
    learner = fit._learner
    learner.network = ExactForNormals(None, sd)
    scale = learner.layout.scale[0] / learner._whitener[0, 0]
    new = learner.layout.centre + scale * sd * np.linspace(-2, 2, 8)[:, None]
    truth = stats.norm.logpdf(new[:, 0], learner.layout.centre[0], scale * sd)
    assert fit.score(new) == pytest.approx(truth, abs=3e-3)
    terms = fit.elbo_terms(np.tile(new, (64, 1)), samples=1024)
    assert sum(terms.values()).reshape(64, -1).mean(axis=0) == pytest.approx(truth, abs=1e-9 if sd == 1 else 0.03)
    assert np.abs(terms["prior"]).max() < 1e-4


@each_model
def test_rescaling_shifts_the_score_by_the_log_jacobian(model):
    x = np.column_stack([SMALL[:, 0], np.exp(SMALL[:, 1])])
    units, origin = np.array([1e6, 1e-5]), np.array([-3e8, 0.0])
    plain, scaled = yudo.fit(model, x), yudo.fit(model, x * units + origin)
    expected = plain.score(x[:50], kind="elbo") - np.log(units).sum()
    assert scaled.score(x[:50] * units + origin, kind="elbo") == pytest.approx(expected, abs=1e-4)


@each_model
def test_a_seed_repeats_and_another_differs(model):
    first, again, other = (yudo.fit(model, SMALL, seed=seed) for seed in (1, 1, 2))
    assert first.history == again.history != other.history
    assert np.array_equal(first.sample(5, seed=3), again.sample(5, seed=3))


def test_the_chances_of_all_discrete_rows_sum_to_one():
    rng = np.random.default_rng(0)
    table = {"flag": rng.random(400) < 0.3, "colour": rng.choice(["赤", "青", "緑"], 400), "n": rng.poisson(2, 400)}
    every = pd.MultiIndex.from_product([[False, True], ["赤", "青", "緑"], range(40)], names=table).to_frame(
        index=False
    )
    for kinds in ("auto", {"n": "poisson"}):
        fit = yudo.fit(yudo.VAE(2, epochs=100, hidden=8, likelihood=kinds), table)
        assert np.exp(fit.score(every, samples=4096)).sum() == pytest.approx(1, abs=0.02)
    bound = yudo.fit(yudo.Diffusion(epochs=10, hidden=8), table)
    assert bound.is_bound
    assert 0.1 < np.exp(bound.score(every)).sum() < 1.02


def test_the_pixel_bound_stays_below_the_entropy_and_its_decoder_is_normalised():
    chances = np.full(256, 0.5 / 254)
    chances[[0, 255]] = 0.4, 0.1
    images = np.random.default_rng(0).choice(256, (900, 4, 4), p=chances).astype(np.uint8)
    fit, new = yudo.fit(yudo.Diffusion(epochs=20, hidden=[8]), images[:600]), images[600:]
    gap, error = shortfall(np.log(chances[new]).sum(axis=(1, 2)) / 16, fit.score(new, samples=128) / 16)
    assert -3 * error < gap < 0.3
    assert fit.bits_per_dim(new, samples=128) == pytest.approx(-fit.score(new, samples=128).mean() / 16 / math.log(2))
    network = fit._learner.network
    beliefs = network.decoder(jnp.linspace(-1.2, 2, 32).reshape(2, 16), jnp.full(2, network.lowest))
    assert np.exp(network.log_prob(jnp.arange(256.0)[:, None, None], *beliefs)).sum(axis=0) == pytest.approx(1, 1e-5)
    draws = fit.sample(40, seed=0, steps=64)
    assert (draws.dtype, draws.shape) == (np.uint8, (40, 4, 4))
    assert (draws == 0).mean() == pytest.approx(0.4, abs=0.1)


def test_doubly_reparameterised_gradients_are_unbiased():
    learner = yudo.fit(yudo.VAE(2, epochs=3, hidden=4, draws=4), SMALL)._learner
    batch = learner.batch(np.tile(SMALL[:2], (100_000, 1)), np.random.default_rng(0))[0]
    slopes = [eqx.filter_grad(lambda net, i=i: net.bound(batch)[i].mean())(learner.network).body for i in (0, 1)]
    ours, naive = (np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)]) for tree in slopes)
    assert np.abs(naive).max() > 0.3
    assert ours == pytest.approx(naive, abs=0.02)


@pytest.mark.parametrize("library", [pd, pl])
@each_model
def test_samples_of_a_frame_have_its_columns_and_types(model, library):
    rng = np.random.default_rng(0)
    frame = library.DataFrame(
        {
            "price": rng.lognormal(10, 1, 300).astype(np.float32),
            "rooms": rng.integers(1, 6, 300).astype(np.int8),
            "sold": rng.random(300) < 0.5,
            "town": rng.choice(["a", "b", "c"], 300),
        }
    )
    fit = yudo.fit(model, frame)
    draws = fit.sample(200, seed=0)
    assert type(draws) is type(frame)
    assert (list(draws.columns), list(draws.dtypes)) == (list(frame.columns), list(frame.dtypes))
    assert set(draws["town"]) == {"a", "b", "c"}
    assert fit.likelihoods == {"price": "gaussian", "rooms": "count", "sold": "bernoulli", "town": "categorical"}
    assert np.array_equal(fit.score(frame[:5]), fit.score(frame[:5][["town", "sold", "rooms", "price"]]))
    with pytest.raises(yudo.DataError, match="'z', which was never seen"):
        fit.score({"price": [1.0], "rooms": [1], "sold": [True], "town": ["z"]})


def test_grey_pixels_are_probabilities_in_training_but_cannot_be_scored():
    greys = np.tile(np.linspace(0.1, 0.9, 36).reshape(6, 6), (400, 1, 1))
    fit = yudo.fit(yudo.VAE(3, epochs=60, network="conv", hidden=[4]), greys)
    drawn = np.random.default_rng(0).random(greys.shape) < greys
    entropy = (special.entr(greys[0]) + special.entr(1 - greys[0])).sum()
    assert -fit.score(drawn).mean() == pytest.approx(entropy, abs=0.5)
    assert fit.collapsed == [0, 1, 2]
    assert "3 of 3 latents have collapsed" in str(fit)
    with pytest.raises(yudo.DataError, match="Draw 0 or 1"):
        fit.score(greys)


def test_your_own_modules_are_trained():
    keys = jax.random.split(jax.random.key(0))
    encoder, decoder = eqx.nn.MLP(2, 4, 16, 1, key=keys[0]), eqx.nn.MLP(2, 4, 16, 1, key=keys[1])
    fit = yudo.fit(yudo.VAE(2, encoder=encoder, decoder=decoder, epochs=60), SMALL)
    assert fit.n_params == 2 * (2 * 16 + 16 + 16 * 4 + 4)
    assert fit.history[-1] > fit.history[0] + 0.5
    with pytest.raises(ValueError, match=r"must take an array of shape .* give 6 numbers"):
        yudo.fit(yudo.VAE(3, encoder=encoder), SMALL)


def test_weights_are_frequencies():
    weights = np.where(SMALL[:, 0] > 1, 9.0, 1.0) * (SMALL[:, 1] < 2.5)
    fit = yudo.fit(yudo.VAE(epochs=30), np.where(weights[:, None] > 0, SMALL, np.nan), weights=weights)
    assert fit.n_obs == weights.sum()
    assert fit.sample(5000, seed=0).mean(axis=0) == pytest.approx(np.average(SMALL, 0, weights), abs=0.25)


def on_step(monkeypatch, change):
    usual = feed.Feed.batch
    monkeypatch.setattr(feed.Feed, "batch", lambda self, step: change(step, *usual(self, step)))


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    whole = yudo.fit(yudo.VAE(epochs=20, hidden=8), SMALL)
    model = yudo.VAE(epochs=20, hidden=8, checkpoint=tmp_path / "run")
    with monkeypatch.context() as patch:
        on_step(patch, lambda step, *batch: (step == 33 and os.kill(os.getpid(), signal.SIGINT)) or batch)
        usual = signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.warns(UserWarning, match="interrupted"):
            assert 0 < yudo.fit(model, SMALL).epochs < 20
        signal.signal(signal.SIGINT, usual)
    assert yudo.fit(model, SMALL).history == whole.history
    with pytest.raises(ValueError, match="not a checkpoint of this model, data and seed"):
        yudo.fit(model, SMALL + 1)


@pytest.mark.parametrize("bad_steps", [{25}, range(25, 1000)])
def test_divergence_is_recovered_from_or_raised(monkeypatch, bad_steps):
    on_step(monkeypatch, lambda step, batch, c: ((batch[0], batch[1] * (np.nan if step in bad_steps else 1)), c))
    if len(bad_steps) > 1:
        with pytest.raises(yudo.FitError, match="diverged"):
            yudo.fit(yudo.VAE(epochs=20, hidden=8), SMALL)
        return
    fit = yudo.fit(yudo.VAE(epochs=20, hidden=8), SMALL)
    assert np.isfinite(fit.score(SMALL[:5])).all()
    assert "diverged 1 time" in str(fit)


def test_early_stopping_keeps_the_best_weights():
    fit = yudo.fit(yudo.VAE(epochs=10_000), SMALL[:60])
    assert fit.status == "converged"
    assert fit.epochs < 5000
    assert np.argmax(fit.history) < len(fit.history) - 1


def test_compare_ranks_all_kinds_on_the_same_held_out_rows():
    x = CLUSTERS.sample(2000, seed=0)
    models = ["MultivariateNormal", yudo.Mixture(yudo.MultivariateNormal(), k=3), *QUICK.values()]
    ranking = yudo.compare(x, models, holdout=0.2)
    assert isinstance(ranking.best.model, yudo.Mixture)
    assert {fit.n_obs for fit in ranking} == {1600}
    assert ranking.held_out[0][0] == pytest.approx(CLUSTERS.logpdf(x).mean(), abs=3 * ranking.held_out[0][1])
    assert [type(fit.model) for fit, is_bound in zip(ranking, ranking.is_bound, strict=True) if is_bound] == [yudo.VAE]
    assert all(gap > 3 * error for gap, error in ranking.behind[1:])
    assert "≥ -" in str(ranking)
    assert ranking.to_dict()["ranking"][0]["is_bound"] is False
    with pytest.raises(ValueError, match="holdout="):
        yudo.compare(x, models)
    with pytest.raises(yudo.DataError, match="not on one scale"):
        yudo.compare(np.arange(1600).reshape(100, 4, 4).astype(np.uint8), models, holdout=0.2)


def test_it_is_a_scikit_learn_estimator():
    assert Estimator(QUICK["VAE"]).fit(SMALL).score(SMALL) == yudo.fit(QUICK["VAE"], SMALL).score(SMALL).mean()


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: yudo.fit(yudo.VAE(), SMALL[:5]), "at least 20 rows"),
        (lambda: yudo.fit(yudo.VAE(), np.where(SMALL > 5, np.inf, SMALL)), "finite numbers"),
        (lambda: yudo.fit(yudo.VAE(), SMALL * [1, 0] + 0.5), "Every value of column 1 is 0.5"),
        (lambda: yudo.fit(yudo.VAE(likelihood="bernoulli"), np.full((30, 2, 2), 255)), "Divide 8-bit"),
        (lambda: yudo.fit(yudo.VAE(), yudo.Censored(SMALL[:, 0], SMALL[:, 0] + 1)), "no tails"),
        (lambda: yudo.fit(yudo.VAE(hidden=[16000, 16000]), SMALL), "past the limit"),
        (lambda: yudo.fit("VAE(likelihood='gausian')", SMALL), "Did you mean 'gaussian'"),
        (lambda: yudo.posterior(yudo.VAE(), SMALL), "no posterior"),
        (lambda: yudo.Mixture(yudo.Diffusion(), k=2), "stands alone"),
        (lambda: yudo.fit(QUICK["VAE"], SMALL).confint(), "no intervals"),
        (lambda: yudo.fit(QUICK["VAE"], SMALL).score(SMALL[:, :1]), "shape"),
    ],
)
def test_refusals_name_their_cause(attempt, message):
    with pytest.raises((ValueError, yudo.FitError), match=message):
        attempt()
