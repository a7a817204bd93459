"""One small result of each kind, on the same rows. `python tests/results.py FOLDER` saves them in today's format."""

import json
import sys
import warnings
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import yudo
from yudo._results.report import jsonable


def rows(n, seed):
    rng = np.random.default_rng(seed)
    x, site, kind = rng.normal(size=n), np.arange(n) % 12, np.array(["表", "裏", "=edge"])[np.arange(n) % 3]
    effect, cluster = np.sin(site * 2.0), rng.random(n) < 0.4
    return {
        "x": x,
        "site": site,
        "kind": kind,
        "trials": 5 + site,
        "hits": rng.binomial(5 + site, 0.3),
        "count": rng.poisson(np.exp(0.5 + 0.4 * x + 0.6 * effect)),
        "size": 3 + x + effect + np.cos(site) * x + rng.normal(size=n),
        "life": np.exp(0.3 * x) * rng.weibull(1.7, n),
        "failed": rng.random(n) < 0.8,
        "u": 4 * cluster + rng.normal(size=n),
        "v": -3 * cluster + rng.normal(size=n),
    } | {name: np.where(rng.random(n) < 0.15 + 0.7 * cluster, "yes", "no") for name in "abcd"}


def exponential(y, rate):
    return np.log(rate) - rate * y


def noisy(y, z, mean, sd):
    return -(z[0] ** 2 + (y - mean - sd * z[0]) ** 2) / 2 - jnp.log(2 * np.pi)


DATA, NEW = rows(240, 0), rows(6, 1)
LIVES = yudo.Censored.right("life", "failed")
#: The model and y. A name that begins with "posterior" is of one.
CASES = {
    "family": ("gamma", "life"),
    "boundary": ("NegativeBinomial", "hits"),
    "labels": ("Categorical", "kind"),
    "trials": ("Binomial(n='trials')", "hits"),
    "wrapped": ("ZeroInflated(Truncated(Poisson(), high=40))", "count"),
    "regression": ("Weibull(scale='~ poly(x, 2) + kind', shape='~ bs(site, df=4)')", LIVES),
    "splines": ("Gamma(mean='~ cr(x, df=3) + scale(site)')", "life"),
    "softmax": ("Categorical(p='~ x')", "kind"),
    "mixture": ("Mixture(Normal(), k=2)", "u"),
    "clusters": ("Mixture(MultivariateNormal(), k=2, covariance='diagonal')", ["u", "v"]),
    "classes": ("Mixture(Categorical(), k=2)", list("abcd")),
    "effects": ("Poisson(rate='~ x + (1|site)')", "count"),
    "slopes": ("Normal(mean='~ x + (x|site)')", "size"),
    "crossed": ("Poisson(rate='~ x + (1|site) + (1|a)')", "count"),
    "custom": (yudo.Custom(exponential, rate=yudo.Positive(1.0)), "life"),
    "latent": (yudo.Latent(noisy, mean=yudo.Real(0.0), sd=yudo.Positive(1.0)), "u"),
    "vae": ("VAE(2, hidden=4, epochs=2)", ["life", "count", "kind"]),
    "diffusion": ("Diffusion(hidden=4, epochs=2)", ["u", "v"]),
    "posterior-exact": ("Poisson(rate=Gamma(2, 1))", "count"),
    "posterior-labels": ("Categorical(p=Dirichlet(1))", "kind"),
    "posterior-sampled": ("Binomial(n='trials', p=Normal(0.3, 0.05))", "hits"),
}
FUNCTIONS = {"custom": exponential, "latent": noisy}


def made(name):
    model, y = CASES[name]
    return (yudo.posterior if name.startswith("posterior") else yudo.fit)(model, y, data=DATA)


def answers(name, result):
    """What a result says of new rows."""
    found = {"score": result.score(CASES[name][1], NEW), "text": str(result), "json": result.to_dict()}
    if name.startswith("posterior"):
        return found | {"draws": result.sample(3, seed=0), "new": result.predictive(3, NEW, seed=0)}
    if name in ("vae", "diffusion"):
        return found | {"draws": result.sample(3, seed=0)}
    found["params"] = result.predict(NEW)._slots
    return found if name in FUNCTIONS else found | {"draws": result.sample(3, seed=0, data=NEW)}


if __name__ == "__main__":
    warnings.simplefilter("error")
    folder, scores = Path(sys.argv[1]), {}
    for name in CASES:
        (result := made(name)).save(folder / f"{name}.yudo")
        scores[name] = result.score(CASES[name][1], NEW)
    (folder / "scores.json").write_text(json.dumps(jsonable({"rows": NEW, "scores": scores})) + "\n")
