"""How right the fits are: a seeded sweep over families, shapes, sizes and units, and the coverage of intervals."""

import warnings
from collections import Counter
from multiprocessing import Pool

import numpy as np
from zoo import SCIPY, TRUTHS, scipy_fit, scipy_loglik, unfitted

import yudo

UNITS = (1e-9, 1.0, 1e12)
#: Rows, and how many samples of that size to draw.
SIZES = {10: 8, 30: 4, 100: 2, 1000: 1, 100_000: 1}
COVERAGE_SAMPLES = 1000


def is_regular(name, estimates):
    """SciPy's optimiser may end on the spike of an unbounded likelihood, which is no maximum."""
    if name == "GEV":
        return -3 < estimates[0] < 1
    return name != "GeneralizedPareto" or estimates[0] > -1


def sweep(name):
    warnings.simplefilter("error")
    tally, rng = Counter(), np.random.default_rng(list(name.encode()))
    for truth in (truth for unit in UNITS for truth in TRUTHS[name](unit)):
        for size in (size for size, count in SIZES.items() for _ in range(count)):
            x = truth.sample(size, rng)
            tally["fits"] += 1
            try:
                loglik = yudo.fit(unfitted(truth), x).loglik
            except yudo.FitError:
                tally[f"no regular maximum: {name}, {size} rows"] += 1
                continue
            tally["below the truth"] += loglik < truth.loglik(x) - 1e-6
            if name in SCIPY and size <= 1000 and is_regular(name, estimates := _scipy_or_nan(name, x)):
                tally["compared with SciPy"] += 1
                tally["below SciPy"] += loglik < scipy_loglik(name, x, estimates) - 1e-5
    return tally


def _scipy_or_nan(name, x):
    try:
        return scipy_fit(name, x)
    except (RuntimeError, ValueError):
        return (np.nan,) * (SCIPY[name][0].numargs + 2)


def coverage(name):
    truth, rng, hits = TRUTHS[name](1.0)[0], np.random.default_rng(list(name.encode())), {}
    for _ in range(COVERAGE_SAMPLES):
        for key, (low, high) in yudo.fit(unfitted(truth), truth.sample(100, rng)).confint().items():
            value = getattr(truth, key)
            if (name, key) == ("VonMises", "loc"):
                value = low + (value - low) % (2 * np.pi)
            hits.setdefault(key, []).append(np.mean((low <= value) & (value <= high)))
    return f"{name}: " + ", ".join(f"{key} {np.mean(found):.1%}" for key, found in hits.items())


if __name__ == "__main__":
    with Pool() as pool:
        total = Counter()
        for tally in pool.imap(sweep, TRUTHS):
            total.update(tally)
        print(*(f"{what}: {count}" for what, count in total.items()), sep="\n")
        print(f"\nCoverage of 95% intervals from 100 rows, over {COVERAGE_SAMPLES} samples")
        for line in pool.imap(coverage, TRUTHS):
            print(line, flush=True)
