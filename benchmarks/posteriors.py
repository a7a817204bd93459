"""Posteriors beside NumPyro's SVI and NUTS. Each run is a fresh process, so that compilation counts.

The twelve reference posteriors are posteriordb's, and are not shipped: set POSTERIORS to the folder that holds their
`models.py` and JSON files.
"""

import json
import os
import runpy
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np


def hierarchy():
    import jax
    import numpyro
    from numpyro import distributions

    rng = np.random.default_rng(0)
    counts = rng.poisson(np.exp(rng.normal(2, 0.5, 1998)), (10, 1998))

    def model():
        mu, tau = numpyro.sample("mu", distributions.Normal(0, 5)), numpyro.sample("tau", distributions.HalfNormal(1))
        with numpyro.plate("units", counts.shape[1]):
            log_rate = numpyro.sample("log_rate", distributions.Normal(mu, tau))
            with numpyro.plate("visits", len(counts)):
                numpyro.sample("y", distributions.Poisson(jax.numpy.exp(log_rate)), obs=counts)

    return model, ()


def logistic_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_000, 10))
    return x, rng.logistic(size=len(x)) < x @ rng.normal(0, 0.5, 10) - 1


def logistic():
    import numpyro
    from numpyro import distributions

    def model(design, y):
        beta = numpyro.sample("beta", distributions.Normal(0, 5).expand([design.shape[1]]))
        numpyro.sample("y", distributions.Bernoulli(logits=design @ beta), obs=y)

    x, y = logistic_rows()
    return model, (np.column_stack([np.ones(len(y)), x]), y.astype(int))


def reference_case(name):
    return json.loads((Path(os.environ["POSTERIORS"]) / f"{name}.json").read_text(encoding="utf-8"))


def reference_models():
    return runpy.run_path(str(Path(os.environ["POSTERIORS"]) / "models.py"))["MODELS"]


def by_yudo(model, args):
    import yudo

    found = yudo.posterior(yudo.from_numpyro(model, *args))
    return found.mean, found.sd, found.reliable


def by_formula(_, args):
    import yudo

    data = {f"x{i}": column for i, column in enumerate(args[0].T[1:])}
    priors = {f"p.{name}": yudo.Normal(0, 5) for name in ["Intercept", *data]}
    found = yudo.posterior(yudo.Bernoulli("~ " + " + ".join(data)), args[1], data=data, priors=priors)
    return {"beta": list(found.mean.values())}, {"beta": list(found.sd.values())}, found.reliable


def by_svi(model, args):
    import jax
    from numpyro import infer, optim

    guide = infer.autoguide.AutoMultivariateNormal(model)
    svi = infer.SVI(model, guide, optim.Adam(0.01), infer.Trace_ELBO())
    params = svi.run(jax.random.key(0), 20_000, *args, progress_bar=False).params
    return moments(guide.sample_posterior(jax.random.key(1), params, *args, sample_shape=(4000,)))


def by_nuts(model, args):
    import jax
    from numpyro import infer

    mcmc = infer.MCMC(infer.NUTS(model), num_warmup=1000, num_samples=1000, num_chains=4, progress_bar=False)
    mcmc.run(jax.random.key(0), *args)
    return moments(mcmc.get_samples())


def moments(draws):
    draws = {name: np.asarray(value) for name, value in draws.items()}
    return {k: v.mean(axis=0) for k, v in draws.items()}, {k: v.std(axis=0) for k, v in draws.items()}, None


def run_here(name, method):
    """The clock starts once JAX and NumPyro are imported, and so includes importing yudo."""
    import numpyro

    numpyro.enable_x64()
    if method == "nuts":
        numpyro.set_host_device_count(4)
    own = {"hierarchy": hierarchy, "logistic": logistic}
    model, args = own[name]() if name in own else (reference_models()[name], (reference_case(name)["data"],))
    start = time.perf_counter()
    mean, sd, reliable = {"yudo": by_yudo, "formula": by_formula, "svi": by_svi, "nuts": by_nuts}[method](model, args)
    seconds = time.perf_counter() - start
    sites = {k: {"mean": np.asarray(mean[k]).tolist(), "sd": np.asarray(sd[k]).tolist()} for k in mean}
    print(json.dumps({"seconds": seconds, "sites": sites, "reliable": reliable}))


def run_fresh(name, method):
    return json.loads(
        subprocess.run([sys.executable, __file__, name, method], stdout=subprocess.PIPE, check=True).stdout
    )


def accuracy(found, reference):
    pairs = [(found["sites"][name], site) for name, site in reference.items()]
    shift = max(np.max(np.abs(np.subtract(ours["mean"], site["mean"])) / site["sd"]) for ours, site in pairs)
    error = max(np.max(np.abs(np.divide(ours["sd"], site["sd"]) - 1)) for ours, site in pairs)
    return f"{shift:.2f} sd | {error:.0%}" + ", not reliable" * (not found["reliable"])


def reference_posteriors():
    if "POSTERIORS" not in os.environ:
        print("\nThe reference posteriors are skipped, since POSTERIORS is not set.")
        return
    print("\n### Twelve reference posteriors\n\n| Posterior | yudo | SVI | NUTS | Worst mean | Worst sd |")
    print("|---|---:|---:|---:|---:|---:|", flush=True)
    ratios = []
    for name in reference_models():
        runs = [run_fresh(name, method) for method in ("yudo", "svi", "nuts")]
        ratios.append([run["seconds"] / runs[0]["seconds"] for run in runs[1:]])
        times = " | ".join(f"{run['seconds']:.2f} s" for run in runs)
        print(f"| {name} | {times} | {accuracy(runs[0], reference_case(name)['reference'])} |", flush=True)
    means = " | ".join(f"**{statistics.geometric_mean(column):.1f}**" for column in zip(*ratios, strict=True))
    print(f"| **Times faster, in geometric mean** | | {means} | | |", flush=True)


def large_posteriors():
    print(
        "\n### Large posteriors, checked against NUTS\n\n| Work | yudo | NUTS | Times faster | Worst mean | Worst sd |"
    )
    print("|---|---:|---:|---:|---:|---:|", flush=True)
    for name, titles in {
        "hierarchy": {"yudo": "Poisson hierarchy, 2,000 parameters"},
        "logistic": {"formula": "Logistic, 10⁵ × 10, as a formula", "yudo": "The same, through `from_numpyro`"},
    }.items():
        nuts = run_fresh(name, "nuts")
        for method, title in titles.items():
            ours = run_fresh(name, method)
            times = f"{ours['seconds']:.2f} s | {nuts['seconds']:.1f} s | {nuts['seconds'] / ours['seconds']:.1f}"
            print(f"| {title} | {times} | {accuracy(ours, nuts['sites'])} |", flush=True)


SECTIONS = [reference_posteriors, large_posteriors]

if __name__ == "__main__":
    run_here(*sys.argv[1:])
