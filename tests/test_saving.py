"""Saved results come back whole, hold no rows or code, and fail clearly when damaged."""

import copy
import datetime
import json
import os
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest
from results import CASES, DATA, FUNCTIONS, LIVES, NEW, answers, exponential, made
from scipy import stats

import yudo
from yudo._models.text import as_model
from yudo._results.report import jsonable
from yudo._storage import archive

FORMATS = Path(__file__).parent / "saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.yudo"


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_result_answers_exactly_as_before(name, path):
    (result := made(name)).save(path)
    loaded = yudo.load(path, FUNCTIONS.get(name))
    assert type(loaded) is type(result)
    before, after = (jsonable(answers(name, own)) for own in (result, loaded))
    assert after == before
    content = path.read_bytes()
    for column in ("life", "size", "u"):
        assert sum(value.tobytes() in content or repr(float(value)).encode() in content for value in DATA[column]) == 0
    loaded.save(path)
    assert jsonable(answers(name, yudo.load(path, FUNCTIONS.get(name)))) == before


@pytest.mark.parametrize("file", sorted(FORMATS.glob("*/*.yudo")), ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_files_of_every_released_format_still_open(file):
    known = json.loads((file.parent / "scores.json").read_text())
    scores = yudo.load(file, FUNCTIONS.get(file.stem)).score(CASES[file.stem][1], known["rows"])
    is_estimated = file.stem in ("latent", "vae", "diffusion", "posterior-sampled")
    assert scores == pytest.approx(known["scores"][file.stem], abs=0.05 if is_estimated else 1e-6)


def test_every_kind_has_a_file_in_the_current_format():
    assert {file.stem for file in (FORMATS / str(archive.VERSION)).glob("*.yudo")} == set(CASES)


def test_what_needs_the_rows_says_so_and_takes_them_again(path):
    (fit := made("regression")).save(path)
    loaded = yudo.load(path)
    for attempt in (lambda: loaded.confint(0.9), loaded.gof, loaded.sandwich, lambda: loaded.dist, loaded.plot):
        with pytest.raises(ValueError, match=r"needs the fitted rows.*yudo.load\(path, y="):
            attempt()
    with pytest.raises(ValueError, match="sample needs data="):
        loaded.sample(3)
    assert np.array_equal(loaded.sample(9, 0, data=DATA), fit.sample(9, 0))
    name = "scale.Intercept"
    assert yudo.load(path, y=LIVES, data=DATA).confint(0.9, name) == fit.confint(0.9, name)
    with pytest.raises(yudo.DataError, match="not the rows that were fitted"):
        yudo.load(path, y="life", data=DATA)


def test_a_slot_with_a_value_for_each_row_is_not_saved(path):
    (fit := yudo.fit(yudo.Binomial(n=[1234, 2345, 3456]), [1, 2, 3])).save(path)
    assert "2345" not in json.dumps(archive.read_archive(path)[0])
    assert not any(2345 in array for array in archive.read_archive(path)[1].values())
    assert np.array_equal(yudo.load(path).score([1, 2, 3], {"n": [1234, 2345, 3456]}), fit.score([1, 2, 3]))


def test_code_comes_from_the_caller(path):
    made("custom").save(path)
    assert "rate" in str(yudo.load(path))
    with pytest.raises(ValueError, match="holds no code"):
        yudo.load(path).score([1.0])
    assert yudo.load(path, exponential, y=DATA["life"]).confint(0.5)
    model = yudo.VAE(1, epochs=1, hidden=2, decoder=eqx.nn.Linear(1, 2, key=jax.random.key(0)))
    (fit := yudo.fit(model, DATA["u"])).save(path)
    assert np.array_equal(yudo.load(path, model).score(NEW["u"]), fit.score(NEW["u"]))
    with pytest.raises(yudo.DataError, match="has its own decoder"):
        yudo.load(path)


def test_labels_keep_their_types(path):
    labels = [datetime.date(2027, 1, 4), ("a", 1), b"\x00", "$tuple", 2.5]
    yudo.fit("categorical", labels).save(path)
    assert set(yudo.load(path).sample(200, 0)) == set(labels)


def test_a_posterior_scores_by_its_predictive_distribution():
    post = yudo.posterior("Poisson(rate=Gamma(2, 1))", [3, 5, 4])
    assert post.score([0, 4, 7]) == pytest.approx(stats.nbinom(14, 4 / 5).logpmf([0, 4, 7]), abs=2e-3)
    assert np.exp(yudo.posterior("Categorical(p=Dirichlet(1))", list("aab")).score(["a"])) == pytest.approx(0.6)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    made("family").save(path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    with pytest.raises(OSError, match=r"model\.yudo"):
        made("labels").save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_later_format_is_refused(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(archive, "VERSION", archive.VERSION + 1)
        made("family").save(path)
    with pytest.raises(yudo.DataError, match="Upgrade yudo"):
        yudo.load(path)


def test_damaged_bytes_are_always_noticed(path):
    content, rng = (FORMATS / "1" / "effects.yudo").read_bytes(), np.random.default_rng(0)
    for trial in range(300):
        damaged, place = bytearray(content), rng.integers(len(content))
        damaged[place] ^= 0x40
        path.write_bytes(damaged[: place if trial % 3 == 0 else None])
        with pytest.raises(yudo.DataError, match=r"model\.yudo"):
            yudo.load(path)


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


@pytest.mark.parametrize("name", ["family", "regression", "classes", "slopes", "custom", "vae", "posterior-exact"])
def test_a_forged_document_loads_or_is_refused(name, path):
    (document, arrays), rng = archive.read_archive(FORMATS / "1" / f"{name}.yudo"), np.random.default_rng(0)
    junk = [None, -1, 10**12, "__import__('os')", [], {}, {"$array": "0"}, {"$family": {"name": "os.system"}}, [[[]]]]
    refused = 0
    for _ in range(150):
        spots = list(places(forged := copy.deepcopy(document)))
        tree, key = spots[rng.integers(len(spots))]
        tree[key] = junk[rng.integers(len(junk))]
        archive.write_archive(path, forged, arrays)
        try:
            yudo.load(path)
        except yudo.DataError:
            refused += 1
    assert refused > 30


def test_declared_sizes_are_not_believed(path):
    document, arrays = archive.read_archive(FORMATS / "1" / "vae.yudo")
    document["settings"]["hidden"] = [11_000] * 32
    archive.write_archive(path, document, arrays)
    with pytest.raises(yudo.DataError, match="another network"):
        yudo.load(path)


def test_model_text_is_read_or_refused_whatever_it_holds():
    words = ["Normal", "Mixture", "Truncated", "VAE", "Categorical", "range", "__import__", "lambda", "os", "inf"]
    words += [*"((()))[]{},,==.:*-", "k=", "mean=", "low=", "p=", "hidden=", "1", "1e999", "9" * 400, "'~ x'", "None"]
    seeds = [model for model, _ in CASES.values() if isinstance(model, str)]
    rng, read = np.random.default_rng(0), 0
    for _ in range(4000):
        text = seeds[rng.integers(len(seeds))]
        for _ in range(rng.integers(1, 4)):
            place = rng.integers(len(text) + 1)
            text = text[:place] + words[rng.integers(len(words))] + text[place + rng.integers(4) :]
        try:
            read += bool(repr(as_model(text)))
        except ValueError:
            continue
    assert 100 < read < 3000
    for text in ("Truncated(" * 30 + "Normal()" + ")" * 30, "(" * 50_000, "-" * 50_000 + "(1)", "x" * 200_000):
        with pytest.raises(ValueError, match=r"nested|Cannot read|limit"):
            as_model(text)
