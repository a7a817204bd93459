"""Plain fits and rankings against SciPy."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from timing import Table, best_time, peer_time, process
from zoo import GENERAL, SCIPY, SPECIAL, TRUTHS, scipy_fit, scipy_loglik

import yudo


def _against_scipy(title, names, rows, budget):
    table, copies = Table(title), 0.0
    for name in names:
        x = TRUTHS[name](1.0)[0].sample(rows, seed=2027)
        ours, fit = best_time(lambda name=name, x=x: yudo.fit(name, x), budget)
        theirs, estimates = best_time(lambda name=name, x=x: scipy_fit(name, x), budget)
        table.row(name, ours, theirs, fit.loglik - scipy_loglik(name, x, estimates))
        tracemalloc.start()
        yudo.fit(name, x)
        copies = max(copies, tracemalloc.get_traced_memory()[1] / x.nbytes)
        tracemalloc.stop()
    table.geometric_mean()
    return copies


def general_small():
    _against_scipy("SciPy's general optimiser, 10³ rows", GENERAL, 1000, 0.3)


def general_large():
    _against_scipy("SciPy's general optimiser, 10⁶ rows", GENERAL, 10**6, 0.3)


def special():
    copies = _against_scipy("SciPy's special fits, 10⁷ rows", SPECIAL, 10**7, 0.5)
    print(f"\nThe most extra memory that any of these fits took: {copies:.2f} copies of the data.")


def ranking():
    table = Table("`compare` against a SciPy loop over the same families")
    for name, rows in (("Gamma", 1000), ("LogNormal", 1000), ("Gamma", 10**5), ("LogNormal", 10**5)):
        x = TRUTHS[name](1.0)[0].sample(rows, seed=2027)
        ours, ranked = best_time(lambda x=x: yudo.compare(x))
        names = [type(fit.model).__name__ for fit in ranked.fits] + list(ranked.failures)

        def loop(x=x, names=names):
            return {name: scipy_loglik(name, x, scipy_fit(name, x)) for name in names if name in SCIPY}

        theirs, logliks = peer_time(loop)
        worst = min(fit.loglik - logliks[type(fit.model).__name__] for fit in ranked.fits)
        table.row(f"{len(names)} families, {rows:,} {name} rows", ours, theirs, worst)


def command_line():
    table = Table("The whole process, on a 1,000-row CSV")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "x.csv")
        np.savetxt(path, yudo.Gamma(2.5, 2).sample(1000, seed=2027), header="x", comments="")
        script = "import sys, pandas, scipy.stats; print(scipy.stats.gamma.fit(pandas.read_csv(sys.argv[1]).x, floc=0))"
        ours, theirs = (best_time(process(*own, path), 5)[0] for own in (("-m", "yudo", "fit"), ("-c", script)))
    table.row("`yudo fit` ranking every family; pandas and SciPy fitting one", ours, theirs)


def large_file():
    import polars as pl

    table, n = Table("The whole process, on one column of a 10⁷-row CSV"), 10**7
    script = (
        "import sys, pandas, scipy.stats as s; print(s.{}.fit(pandas.read_csv(sys.argv[1], usecols=['x']).x, floc=0))"
    )
    rng = np.random.default_rng(2027)
    columns = {
        "x": rng.gamma(2.5, 2, n),
        "id": np.arange(n),
        "z": rng.normal(size=n),
        "site": rng.choice(["a", "b"], n),
    }
    with tempfile.TemporaryDirectory() as folder:
        for names in (["x"], ["id", "x", "z", "site"]):
            pl.DataFrame(columns).select(names).write_csv(path := Path(folder, "x.csv"))
            for family, theirs in (("gamma", "gamma"), ("weibull", "weibull_min")):
                ours = best_time(process("-m", "yudo", "fit", "-c", "x", "-m", family, path), 3)[0]
                table.row(
                    f"{family}, {len(names)} columns",
                    ours,
                    best_time(process("-c", script.format(theirs), path), 5)[0],
                )


SECTIONS = [general_small, general_large, special, ranking, command_line, large_file]
