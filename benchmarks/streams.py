"""Fits of Parquet files that are streamed, alone and on a local cluster.

The files take 16 GB. Set STREAMS to a folder to keep them.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from timing import Table, in_new_process, peak_memory, peer_time

import yudo

COLUMNS = [f"x{j}" for j in range(10)]
LOGISTIC = f"Bernoulli(p='~ {' + '.join(COLUMNS)}')"


def _lives(rng):
    return {"y": 3 * rng.standard_exponential(10**7) ** (1 / 1.7)}


def _outcomes(rng):
    x = rng.normal(size=(10, 10**6))
    return dict(zip(COLUMNS, x, strict=True)) | {"y": rng.logistic(size=10**6) < np.linspace(-1, 1, 10) @ x - 0.5}


def _files(folder, make, count):
    paths = [Path(os.environ.get("STREAMS", folder), f"{make.__name__}{i:03}.parquet") for i in range(count)]
    for i, path in enumerate(paths):
        if not path.exists():
            pl.DataFrame(make(np.random.default_rng(i))).write_parquet(path)
    return paths


def _reading(paths):
    began = time.perf_counter()
    for path in paths:
        pl.read_parquet(path)
    return time.perf_counter() - began


def _measured(model, paths):
    began = time.perf_counter()
    fit = yudo.fit(model, "y", data=paths)
    assert fit.stderr
    seconds, peak = time.perf_counter() - began, peak_memory()
    return fit.n_obs, fit.n_passes, seconds, _reading(paths), peak


def scale():
    print("\n### Streaming\n\n| Work | Passes | Time | One reading | Times reading, a pass | Peak memory |")
    print("|---|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, model, make, counts in (
            ("Weibull", "weibull", _lives, (1, 10, 100)),
            ("Logistic", LOGISTIC, _outcomes, (10, 100)),
        ):
            for count in counts:
                # Both are timed with the files in the system's cache.
                _reading(paths := _files(folder, make, count))
                n, passes, seconds, reading, peak = in_new_process(_measured, model, paths)
                cells = (
                    f"{name}, {n:.0e} rows",
                    passes,
                    f"{seconds:.1f} s",
                    f"{reading:.2f} s",
                    f"{seconds / passes / reading:.1f}",
                    f"{peak:.2f} GB",
                )
                print(f"| {' | '.join(map(str, cells))} |", flush=True)


def _cluster(workers):
    from distributed import Client

    # Each worker gets one core, for its reader too.
    os.environ.update(POLARS_MAX_THREADS="1", OMP_NUM_THREADS="1")
    return Client(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")


def cluster():
    import dask.dataframe as dd
    from dask_glm import algorithms, families

    table, seconds = Table("On a local cluster, logistic regression"), {}
    with tempfile.TemporaryDirectory() as folder:
        paths = list(map(str, _files(folder, _outcomes, 20)))
        for workers in (1, 2):
            with _cluster(workers):
                yudo.fit(LOGISTIC, "y", data=dd.read_parquet(paths[:4]))
                seconds[workers], fit = peer_time(lambda: yudo.fit(LOGISTIC, "y", data=dd.read_parquet(paths)), 20)
        table.row(f"2·10⁷ × 10 from Parquet in {fit.n_passes} passes: two workers against one", seconds[2], seconds[1])
        with _cluster(2):
            frame = dd.read_parquet(paths[:10]).persist()
            x = frame[COLUMNS].assign(one=1.0).to_dask_array(lengths=True).persist()
            y = frame["y"].astype(float).to_dask_array(lengths=True).persist()
            x.sum().compute(), y.sum().compute()
            ours, fit = peer_time(lambda: yudo.fit(LOGISTIC, "y", data=frame), 5)
            for solver in (algorithms.newton, algorithms.lbfgs):
                theirs, beta = peer_time(lambda solver=solver: solver(x, y, family=families.Logistic), 5)
                loglik = -float(families.Logistic.pointwise_loss(beta, x, y).compute())
                table.row(
                    f"10⁷ × 10 in the workers' memory; dask-glm's {solver.__name__}", ours, theirs, fit.loglik - loglik
                )


SECTIONS = [scale, cluster]
