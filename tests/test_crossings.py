"""Every kind of model with every feature: a pair works, or is refused as the table in docs/limits.md says."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from results import CASES, DATA, FUNCTIONS

import yudo

FRAME = pl.DataFrame(DATA | {"w": 1.0 + np.arange(240) % 3})
KINDS = {
    "A family": CASES["family"],
    "Labels": CASES["labels"],
    "Vectors": ("MultivariateNormal", ["u", "v"]),
    "Wrappers": CASES["wrapped"],
    "Regression": ("Weibull(scale='~ x + kind')", "life"),
    "Mixture": CASES["mixture"],
    "Random effects": ("Normal(mean='~ x + (1|site)')", "size"),
    "Custom": CASES["custom"],
    "Latent": CASES["latent"],
    "VAE": CASES["vae"],
    "Diffusion": CASES["diffusion"],
}


def weights(fit, y, _):
    assert yudo.fit(fit.model, y, data=FRAME, weights="w").n_obs == 480


def censoring(fit, y, _):
    assert yudo.fit(fit.model, yudo.Censored.right(y, "failed"), data=FRAME).loglik != fit.loglik


def posterior(fit, y, _):
    assert yudo.posterior(fit.model, y, data=FRAME).score(y, FRAME[:3], samples=50).shape == (3,)


def intervals(fit, y, _):
    name = next(iter(fit.params))
    low, high = fit.confint(names=name)[name]
    assert np.all((low < fit.params[name]) & (fit.params[name] < high))


def gof(fit, y, _):
    assert all(0 <= test.pvalue <= 1 for test in fit.gof(19).values())


def sandwich(fit, y, _):
    assert fit.sandwich().stderr.keys() == fit.bootstrap(3).stderr.keys() == fit.params.keys()


def sample(fit, y, _):
    assert len(next(iter(draws.values())) if isinstance(draws := fit.sample(3), dict) else draws) == 3


def holdout(fit, y, _):
    assert yudo.compare(y, [fit.model], data=FRAME, holdout=0.25).best.n_obs == 180


def start(fit, y, _):
    assert yudo.fit(fit.model, y, data=FRAME, start=fit.params).loglik > fit.loglik - (0.1 if fit._has_aic else 30)


def streams(fit, y, path):
    (streamed := yudo.fit(fit.model, y, data=FRAME.lazy())).save(path)
    assert streamed.plot().axes
    assert yudo.load(path, FUNCTIONS.get(type(fit.model).__name__.lower())).n_obs == 240


FEATURES = {
    check.__name__: check
    for check in (weights, censoring, posterior, intervals, gof, sandwich, sample, holdout, start, streams)
}


def documented():
    text = (Path(__file__).parents[1] / "docs" / "limits.md").read_text(encoding="utf-8")
    header, _, *rows = (
        [cell.strip(" `") for cell in line.split("|")[1:-1]]
        for line in re.search(r"\| Model \|.*?\n\n", text, re.S)[0].strip().splitlines()
    )
    return {
        row[0]: {name.lower(): cell != "no" for name, cell in zip(header[1:], row[1:], strict=True)} for row in rows
    }


@pytest.mark.filterwarnings("ignore::yudo.UnreliableWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_each_pair_works_or_is_refused_as_documented(kind, tmp_path):
    (model, y), works = KINDS[kind], documented()[kind]
    fit = yudo.fit(model, y, data=FRAME)
    assert works.keys() == FEATURES.keys()
    for name, check in FEATURES.items():
        if works[name]:
            check(fit, y, tmp_path / "saved")
            continue
        with pytest.raises((ValueError, TypeError)) as refusal:
            check(fit, y, tmp_path / "saved")
        assert str(refusal.traceback[-1].statement).lstrip().startswith("raise"), name
        assert "yudo" in refusal.traceback[-1].path.parts, name
