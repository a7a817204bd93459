"""Every feature from Python and the command line: first and later calls, and how time and memory grow."""

import io
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from timing import best_time, in_new_process, peak_memory, process

import yudo

os.environ["MPLBACKEND"] = "agg"
LIVES = yudo.Censored.right("life", "failed")


def _table(n):
    rng = np.random.default_rng(n)
    x, z, site, is_far = (
        rng.normal(size=n),
        rng.gamma(2, 3, n),
        rng.integers(max(n // 50, 20), size=n),
        rng.random(n) < 0.35,
    )
    effect = np.sin(site) / 2
    return pl.DataFrame(
        {
            "x": x,
            "z": z,
            "site": site,
            "kind": np.array(["north", "south", "east", "west"])[site % 4],
            "life": 40 * np.exp(0.2 * x) * rng.weibull(2.2, n),
            "failed": rng.random(n) < 0.7,
            "count": rng.negative_binomial(3, 3 / (3 + np.exp(0.7 + 0.3 * x + effect))),
            "u": rng.normal(size=n) + 3.5 * is_far,
            "v": rng.normal(size=n) * (1 + is_far),
        }
    )


def _drawn(result, *kind):
    result.plot(*kind).savefig(io.BytesIO())


def _round_trip(fit, data):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder, "m.yudo"))
        return yudo.load(path).score(LIVES, data)


def _fit(model, y):
    return lambda data: yudo.fit(model, y, data=data)


_family, _regression = _fit("gamma", "life"), _fit("Weibull(scale='~ x + log(z) + kind')", LIVES)
#: The usual number of rows, and the work, which includes printing where there is something to print.
PYTHON = {
    "A family": (10**6, lambda data: str(_family(data))),
    "`compare`, censored": (10**6, lambda data: str(yudo.compare(LIVES, data=data))),
    "`interval`": (10**6, lambda data: _fit("gev", "life")(data).interval(lambda d: d.quantile(0.99))),
    "`gof`": (10**6, lambda data: _family(data).gof()),
    "Labels": (10**6, lambda data: str(yudo.fit("categorical", "kind", data=data))),
    "Censored regression": (10**5, lambda data: str(_regression(data))),
    "Its `confint`": (10**4, lambda data: _regression(data).confint()),
    "Its `sandwich` and `gof`": (10**5, lambda data: ((fit := _regression(data)).sandwich("site"), fit.gof())),
    "Its `bootstrap(99)`": (10**4, lambda data: _regression(data).bootstrap(99)),
    "Its `save`, `load`, `score`": (10**5, lambda data: _round_trip(_regression(data), data)),
    "Its `plot`": (10**5, lambda data: _drawn(_regression(data))),
    "A family's `plot`": (10**6, lambda data: _drawn(_family(data))),
    "A censored ranking's `plot`": (
        10**6,
        lambda data: _drawn(yudo.compare(LIVES, ["weibull", "lognormal"], data=data)),
    ),
    "A mixture, 1 column": (10**6, lambda data: str(_fit("Mixture(Normal(), k=2)", "u")(data))),
    "A mixture, 2 columns": (10**5, lambda data: str(_fit("Mixture(MultivariateNormal(), k=2)", ["u", "v"])(data))),
    "Random effects": (10**4, lambda data: str(_fit("NegativeBinomial(mean='~ x + (1|site)')", "count")(data))),
    "`Custom`": (
        10**5,
        lambda data: str(_fit(yudo.Custom(lambda y, r: np.log(r) - r * y, r=yudo.Positive()), "z")(data)),
    ),
    "A posterior": (10**6, lambda data: str(yudo.posterior("weibull", "life", data=data))),
    "A regression's posterior": (
        10**4,
        lambda data: str(yudo.posterior("Poisson(rate='~ x + kind')", "count", data=data)),
    ),
    "A VAE, 3 epochs": (10**4, lambda data: str(_fit("VAE(epochs=3)", ["u", "v", "kind"])(data))),
    "Diffusion, 3 epochs": (10**4, lambda data: str(_fit("Diffusion(epochs=3)", ["u", "v"])(data))),
}
COMMANDS = {
    "Ranking": "fit F -c life",
    "Censored regression, saved": "fit F -c life --event failed -m Weibull(scale='~x+kind') --save M",
    "`score`": "score M F",
    "`sample`": "sample M -n 100000 --data F",
    "Ranking with `--report`": "fit F -c life --report R",
    "`posterior`": "posterior F -c life -m weibull",
}


def _timed(name, n):
    data, times = _table(n), []
    before = peak_memory()
    for _ in range(2 if n == 1000 else 1):
        began = time.perf_counter()
        PYTHON[name][1](data)
        times.append(time.perf_counter() - began)
    return *times, peak_memory() - before


def from_python():
    print("\n| Work | 1,000 rows, first call | later | Rows | Time | 10× the rows | Extra memory there |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for name, (n, _) in PYTHON.items():
        (first, later, _), (usual, _), (large, memory) = (
            in_new_process(_timed, name, rows) for rows in (1000, n, 10 * n)
        )
        print(
            f"| {name} | {first:.2f} s | {later:.3f} s | {n:,} | {usual:.2f} s | {large:.2f} s | {memory:.2f} GB |",
            flush=True,
        )


def from_the_command_line():
    print("\n| Whole process | 10³ rows | 10⁵ | 10⁶ |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for n in (sizes := (10**3, 10**5, 10**6)):
            _table(n).write_csv(Path(folder, f"F{n}"))
        for name, command in COMMANDS.items():
            words = [[f"{folder}/{word}{n}" if word in "FMR" else word for word in command.split()] for n in sizes]
            times = [best_time(process("-m", "yudo", *own))[0] for own in words]
            print(f"| {name} | {' | '.join(f'{seconds:.2f} s' for seconds in times)} |", flush=True)


SECTIONS = [from_python, from_the_command_line]
