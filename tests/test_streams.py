"""Rows that are streamed give the answers of rows in memory, however they are split, and in few passes."""

import json
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest

import yudo
from yudo._data.streams import examples, passes, survey


def table(n):
    rng = np.random.default_rng(0)
    x, group, trials = rng.normal(size=n), rng.integers(40, size=n), rng.integers(1, 30, n)
    effect, life, cluster = np.sin(group) / 2, np.exp(0.3 * x) * rng.weibull(1.6, n), rng.random(n) < 0.3
    shares = rng.dirichlet([2, 3, 5], n)
    frame = pl.DataFrame(
        {
            "x": x,
            "far": 1e7 + x,
            "t": rng.standard_t(4, n),
            "life": life,
            "failed": rng.random(n) < 0.7,
            "top": np.where(rng.random(n) < 0.5, life, life + 0.5),
            "entry": life * rng.random(n) / 2,
            "rain": life * (rng.random(n) < 0.6),
            "count": rng.poisson(np.exp(0.3 * x + effect)),
            "sold": rng.random(n) < 1 / (1 + np.exp(1 - x - effect)),
            "size": x * (1 + np.cos(group) / 3) + effect + rng.normal(size=n),
            "trials": trials,
            "hits": rng.binomial(trials, 0.3),
            "w": rng.integers(0, 4, n) * 0.75,
            "group": group,
            "wide": [f"w{i}" for i in rng.integers(60, size=n)],
            "kind": np.where(x > 3.2, "a rare", rng.choice(["b", "c"], n)),
            "u": 4 * cluster + rng.normal(size=n),
            "v": -3 * cluster + rng.normal(size=n),
            "gappy": np.where(rng.random(n) < 0.1, np.nan, life),
        }
        | {f"p{j}": shares[:, j] for j in range(3)}
        | {f"n{j}": rng.poisson(900 * shares[:, j]) for j in range(3)}
    )
    return frame.sort("x")


FRAME = table(60_000)
LIVES = yudo.Censored.right("life", "failed")


def logistic(y, x, a, b):
    return y * (a + b * x) - np.logaddexp(0, a + b * x)


#: The model, y, other arguments, and the most passes.
CASES = [
    ("normal", "x", {}, 1),
    ("gamma", "life", {"weights": "w"}, 1),
    ("lognormal", "gappy", {"missing": "drop"}, 1),
    ("pareto", "life", {}, 1),
    ("uniform", "t", {}, 1),
    ("NegativeBinomial", "count", {}, 1),
    ("Binomial(n='trials')", "hits", {}, 1),
    ("categorical", "kind", {}, 1),
    ("Poisson(rate='~ kind + scale(trials)')", "count", {}, 1),
    ("Poisson(rate='~ (1|group)')", "count", {}, 1),
    ("MultivariateNormal", ["u", "v", "x"], {"weights": "w"}, 1),
    ("MultivariateNormal", ["u", "far"], {}, 5),
    ("dirichlet", ["p0", "p1", "p2"], {}, 1),
    ("multinomial", ["n0", "n1", "n2"], {}, 1),
    ("normal", "far", {}, 2),
    ("weibull", "life", {}, 2),
    ("laplace", "t", {"weights": "w"}, 2),
    ("StudentT", "t", {}, 2),
    ("gev", "life", {}, 3),
    ("Weibull(shape=2)", "life", {}, 3),
    ("weibull", LIVES, {"weights": "w"}, 2),
    ("lognormal", yudo.Censored("life", "top"), {}, 4),
    ("Truncated(Weibull(), low='entry')", LIVES, {}, 4),
    ("ZeroInflated(Gamma())", "rain", {}, 4),
    ("Bernoulli(p='~ x + t')", "sold", {}, 4),
    ("Poisson(rate='~ far + t * kind + offset(log(trials))')", "count", {"weights": "w"}, 6),
    ("Normal(mean='~ poly(x, 3) + wide + center(t)', sd='~ bs(x, knots=[0])')", "size", {}, 5),
    ("Weibull(scale='~ x + C(kind, base=\"c\")')", LIVES, {}, 5),
    ("Categorical(p='~ t')", "kind", {}, 5),
    ("Mixture(Normal(), k=2)", "u", {}, 4),
    ("Mixture(MultivariateNormal(), k=2)", ["u", "v"], {}, 6),
    ("Mixture(Logistic(), k=2)", "u", {}, 3),
    (yudo.Custom(logistic, a=yudo.Real(0.0), b=yudo.Real(0.0)), "sold", {}, 5),
    (yudo.Custom(lambda y, r: jnp.log(r) - r * y, r=yudo.Positive(1.0), backend="jax"), "life", {}, 4),
    ("Normal(mean='~ x + (x|group)')", "size", {}, 50),
    ("Bernoulli(p='~ x + (1|group)')", "sold", {"weights": "w"}, 50),
]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Sorted, of unequal sizes, two of them empty, and with a level that only the last has."""
    folder = tmp_path_factory.mktemp("parts")
    for i, (start, stop) in enumerate([(0, 0), (0, 3), (3, 25_000), (0, 0), (25_000, 59_000), (59_000, None)]):
        FRAME[start:stop].write_parquet(folder / f"part{i}.parquet")
    return str(folder / "*.parquet")


@pytest.fixture(scope="module")
def client():
    """Three worker processes, so that two are left once one is killed. No nanny restarts it."""
    options = {"n_workers": 0, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "silence_logs": 50}
    with distributed.LocalCluster(**options) as own, distributed.Client(own, set_as_default=False) as client:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", own.scheduler_address, "--no-nanny"]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(3)]
        try:
            client.wait_for_workers(3, timeout=120)
            yield client
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


@pytest.fixture
def cluster(client):
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with client.as_current(), dask.config.set(scheduler=client):
        yield client


def assert_same(fit, expected):
    assert (fit.n_obs, fit.n_dropped, fit.status) == (
        pytest.approx(expected.n_obs),
        expected.n_dropped,
        expected.status,
    )
    assert list(fit.params) == list(expected.params)
    assert fit.loglik == pytest.approx(expected.loglik, abs=1e-3)
    for key, error in expected.stderr.items():
        assert np.all(np.abs(fit.params[key] - expected.params[key]) <= (0 if error is None else 1e-3 * error)), key
        assert fit.stderr[key] == (None if error is None else pytest.approx(error, rel=2e-3))


@pytest.mark.parametrize(("model", "y", "options", "most"), CASES, ids=lambda value: str(value)[:30])
def test_files_give_the_fit_in_memory(files, model, y, options, most):
    fit = yudo.fit(model, y, data=files, **options)
    assert fit.n_passes <= most
    assert_same(fit, yudo.fit(model, y, data=FRAME, **options))
    assert "fitted to" in str(fit)


@pytest.mark.parametrize(("model", "y", "options", "most"), [CASES[i] for i in (1, 7, 10, 16, 20, 25, 28, 30, 32, 35)])
def test_a_cluster_gives_the_fit_in_memory(cluster, files, model, y, options, most):
    assert_same(yudo.fit(model, y, data=dd.read_parquet(files), **options), yudo.fit(model, y, data=FRAME, **options))


def test_dask_arrays_and_series(cluster, files):
    life, w = (da.from_array(FRAME[name].to_numpy(), chunks=size) for name, size in (("life", 25_000), ("w", 7000)))
    assert_same(yudo.fit("weibull", life, weights=w), expected := yudo.fit("weibull", "life", data=FRAME, weights="w"))
    frame = dd.read_parquet(files)
    assert_same(fit := yudo.fit("weibull", frame["life"], weights=frame["w"]), expected)
    assert isinstance(scores := fit.score("life", frame), da.Array)
    assert scores.compute() == pytest.approx(fit.score(FRAME["life"]))
    pairs = FRAME["u", "v"].to_numpy()
    assert_same(yudo.fit("MultivariateNormal", da.from_array(pairs, (9000, 1))), yudo.fit("MultivariateNormal", pairs))


def test_a_killed_worker_changes_nothing(cluster, files, tmp_path):
    def killing(y, x, a, b, mark=tmp_path / "killed", home=os.getpid()):  # noqa: B008
        if os.getpid() != home and not mark.exists():
            mark.touch()
            os._exit(1)
        return logistic(y, x, a, b)

    models = [yudo.Custom(function, a=yudo.Real(0.0), b=yudo.Real(0.0)) for function in (killing, logistic)]
    harmed, unharmed = (yudo.fit(model, "sold", data=dd.read_parquet(files)) for model in models)
    assert (tmp_path / "killed").exists()
    assert harmed.params == unharmed.params


def test_the_command_line_uses_a_scheduler(cluster, files):
    command = [sys.executable, "-m", "yudo", "fit", files, "-c", "life", "-m", "weibull", "--json"]
    done = subprocess.run([*command, "--scheduler", cluster.scheduler.address], capture_output=True, text=True)
    assert done.stderr == ""
    assert json.loads(done.stdout)["params"] == pytest.approx(yudo.fit("weibull", FRAME["life"]).params, rel=1e-7)


def test_no_rows_travel_with_the_work(files, monkeypatch):
    sizes, usual = [], passes._Pass.__init__

    def measured(self, *arguments):
        usual(self, *arguments)
        sizes.append(len(cloudpickle.dumps(self)))

    monkeypatch.setattr(passes._Pass, "__init__", measured)
    for model, y, options, _ in (CASES[15], CASES[24], CASES[30], CASES[35]):
        assert yudo.fit(model, y, data=files, **options).stderr
    assert max(sizes) < 30_000


def test_the_candidates_share_their_passes(files):
    ranking, expected = (yudo.compare("life", data=data) for data in (files, FRAME))
    assert ranking.best.n_passes <= 5
    assert {repr(fit.model): fit.loglik for fit in ranking} == pytest.approx(
        {repr(fit.model): fit.loglik for fit in expected}, abs=1e-3
    )
    assert list(yudo.compare("t", ["normal", "gamma", "StudentT"], data=files).failures) == ["Gamma"]


@pytest.mark.parametrize(
    ("model", "y"),
    [
        ("Poisson(rate=Gamma(2, 1))", "count"),
        ("Binomial(n='trials', p=Beta(1, 1))", "hits"),
        ("Categorical(p=Dirichlet(1))", "kind"),
        ("Exponential(rate=Gamma(2, 1))", "life"),
        ("Normal(mean=Normal(0, 1), sd='life')", "t"),
    ],
)
def test_conjugate_posteriors(files, model, y):
    found, expected = (yudo.posterior(model, y, data=data) for data in (files, FRAME))
    assert found.log_evidence == pytest.approx(expected.log_evidence, rel=1e-10)
    assert np.ravel(list(found.mean.values())) == pytest.approx(np.ravel(list(expected.mean.values())))


def test_a_streamed_fit_is_a_whole_fit(files, tmp_path):
    model = "Weibull(scale='~ x')"
    fit, expected = (yudo.fit(model, LIVES, data=data) for data in (pl.scan_parquet(files), FRAME))
    assert fit.confint(names="shape")["shape"] == pytest.approx(expected.confint(names="shape")["shape"], abs=1e-5)
    assert fit.score(LIVES, Path(files).parent) == pytest.approx(expected.score(LIVES, FRAME), abs=1e-4)
    fit.save(tmp_path / "m")
    assert yudo.load(tmp_path / "m").predict({"x": 1}).scale == fit.predict({"x": 1}).scale


def test_the_median_is_exact_where_one_window_is_too_full(monkeypatch):
    monkeypatch.setattr("yudo._data.streams.median.BLOCK", 100)
    monkeypatch.setattr("yudo._data.summaries.SMALL", 1200)
    for n in (1, 2, 400_000, 400_001):
        y = np.random.default_rng(n).normal(size=n)
        assert yudo.fit("Laplace(scale=1)", "y", data=pl.LazyFrame({"y": y})).params["loc"] == np.median(y)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda data: yudo.fit("gamma", "life", data=data).gof(),
        lambda data: yudo.fit("poisson", "count", data=data).bootstrap(),
        lambda data: yudo.fit("Normal(mean='~ x')", "t", data=data).dist,
        lambda data: yudo.posterior("weibull", "life", data=data),
        lambda data: yudo.compare("life", data=data, holdout=0.2),
        lambda data: yudo.fit("Normal(mean='~ cr(x, df=4)')", "t", data=data),
        lambda data: yudo.fit("Normal(mean='~ x + (1|group) + (1|wide)')", "t", data=data),
        lambda data: yudo.fit(yudo.Latent(lambda y, z: -(z[0] ** 2)), "t", data=data),
        lambda data: yudo.fit(yudo.Custom(lambda y, a: -((y - a * np.roll(y, 1)) ** 2), a=yudo.Real()), "t", data=data),
        lambda data: yudo.lr_test(*(yudo.fit(model, "life", data=data) for model in ("exponential", "gamma"))),
        lambda data: yudo.fit("Normal(mean='~ x')", "t", data=FRAME).predict(data),
    ],
)
def test_all_else_says_that_it_needs_the_rows_in_memory(files, attempt):
    with pytest.raises(ValueError, match="needs all the rows in memory"):
        attempt(files)


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize(
    ("model", "content", "message"),
    [
        ("gamma", [1.0, -2.0], r"row 1 of .*bad\.parquet.* holds -2"),
        ("gamma", [1.0, None], r"at least 1 missing value, first in row 1 of .*bad\.parquet"),
        ("poisson", [1.0, 2.5], r"row 1 of .*bad\.parquet.* holds 2.5"),
        ("Gamma(scale='~ log(x - 1.5)')", [1.0, 2.0], r"not finite in row 0 of .*bad\.parquet"),
        ("gamma", b"PAR1 is all that is left", r"Cannot read .*bad\.parquet"),
    ],
)
def test_a_bad_row_or_file_is_named(request, tmp_path, is_remote, model, content, message):
    pl.DataFrame({"x": np.arange(2.0, 50_000)}).write_parquet(tmp_path / "a.parquet")
    bad = tmp_path / "bad.parquet"
    bad.write_bytes(content) if isinstance(content, bytes) else pl.DataFrame({"x": content}).write_parquet(bad)
    data = request.getfixturevalue("cluster") and dd.read_parquet(tmp_path) if is_remote else tmp_path
    with pytest.raises(yudo.DataError, match=message):
        yudo.fit(model, "x", data=data)


def test_a_few_rows_can_tell_columns_apart():
    rng, rare = np.random.default_rng(0), np.arange(300_000) % 100_000 == 7
    x, y, group = rng.normal(size=300_000), rng.normal(size=300_000), np.arange(300_000) % 50
    frame = pl.DataFrame(
        {"x": x, "y": y, "d": 1 * rare, "z": x + 0.3 * rare, "g": group, "p": np.sin(group) + rare / 9}
    )
    for formula in ("x * d", "x + z", "C(g) + p"):
        assert_same(*(yudo.fit(yudo.Normal(f"~ {formula}"), "y", data=data) for data in (frame.lazy(), frame)))
    with pytest.raises(yudo.FitError, match="collinear"):
        yudo.fit("Normal(mean='~ x + z + d')", "y", data=frame.lazy())


@pytest.mark.parametrize("seed", [1, 3, 5])
def test_forty_rows_far_from_the_rest_are_found(seed):
    rng, is_far = np.random.default_rng(seed), np.arange(200_000) % 5000 == 0
    frame = pl.DataFrame(
        rng.normal(size=(2, 200_000)).T
        + 8 * is_far[:, None]
        + [5, 0] * rng.integers(2, size=(200_000, 1)) * ~is_far[:, None],
        ["u", "v"],
    )
    for data in (frame, frame.lazy()):
        fit = yudo.fit("Mixture(MultivariateNormal(), k=3)", ["u", "v"], data=data)
        assert fit.params["weights"].min() == pytest.approx(40 / 200_000, rel=0.05)


def test_a_folder_gives_its_own_files_and_keys(tmp_path):
    root = tmp_path / "x=99" / "table"
    for name in ("k=1/a.parquet", "k=2/b.parq", "k=2/_temporary/c.parquet", ".hidden.parquet"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"x": [1.0, 2.0, 6.0]}).write_parquet(root / name)
    assert [yudo.fit("normal", name, data=root).params["mean"] for name in "xk"] == [3, 1.5]
    assert yudo.fit("normal", "x", data=root).n_obs == 6
    assert yudo.fit("normal", "x", data=root / "*" / "_temp*" / "*").n_obs == 3
    assert yudo.fit("normal", root / "k=1" / "a.parquet").n_obs == 3


def test_files_that_disagree_or_change_are_refused(tmp_path):
    pl.DataFrame({"x": np.linspace(1, 2, 50), "z": np.linspace(1, 9, 50) % 2}).write_parquet(tmp_path / "a.parquet")
    fit = yudo.fit("Gamma(scale='~ z')", "x", data=tmp_path)
    pl.DataFrame({"x": [1.5], "z": [0.3]}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(yudo.DataError, match="changed between passes"):
        fit.confint()
    pl.DataFrame({"x": ["one"]}).write_parquet(tmp_path / "b.parquet")
    with pytest.raises(yudo.DataError, match=r"text in row 0 of .*b\.parquet, but numbers in"):
        yudo.fit("gamma", "x", data=tmp_path)
    with pytest.raises(yudo.DataError, match=r"Cannot read .*b\.parquet"):
        yudo.fit("gamma", "z", data=tmp_path)


def test_memory_does_not_grow_with_the_rows(files):
    def peak(copies):
        tracemalloc.start()
        yudo.fit("Bernoulli(p='~ x')", "sold", data=[files] * copies)
        top = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return top

    peak(1)
    assert peak(40) - peak(4) < 0.2 * 36 * len(FRAME) * 24


def test_deep_models_draw_fair_batches_from_sorted_files(files, monkeypatch):
    monkeypatch.setattr(examples, "_WINDOW_VALUES", 40_000)
    monkeypatch.setattr(survey, "_FEWEST_FAIR", 3000)
    fit = yudo.fit(yudo.VAE(epochs=2), ["x", "count", "kind"], data=files)
    draws = fit.sample(5000, seed=0)
    assert draws.schema == FRAME["x", "count", "kind"].schema
    assert (draws["x"].mean(), draws["x"].std()) == pytest.approx((0, 1), abs=0.08)
    assert fit.n_obs == len(FRAME)
    assert fit.n_passes <= 12
    held = np.zeros(len(fit._rows.y))
    held[:500] = 1
    windows = examples.Windows(fit._rows, held, fit._learner.layout.form, 0)
    seen = windows.rows(0, windows.epoch)[:, 0]
    assert len(np.unique(seen)) > 0.98 * len(FRAME)
    assert not np.isin(fit._rows.y[:500, 0], seen).any()
    assert abs(seen[:2000].mean()) < 0.1


def test_a_mapped_array_is_not_loaded(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).integers(0, 2, (60_000, 1024), np.uint8))
    mapped, model = np.load(tmp_path / "x.npy", mmap_mode="r"), yudo.VAE(2, hidden=4, epochs=0.02)
    assert np.shares_memory(yudo.fit(model, mapped)._rows.y, mapped)
