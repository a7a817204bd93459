"""Timing yudo and a peer side by side, and printing the rows as Markdown."""

import compileall
import multiprocessing
import re
import statistics
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import yudo


def best_time(work, budget=1.0):
    """The least time over repeats that fill about `budget` seconds, and the work's result."""
    times = []
    while not times or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def peer_time(work, budget=1.0):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return best_time(work, budget)


def in_new_process(work, *arguments):
    """So that every compilation counts, and the peak memory is the work's own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def peak_memory():
    """Of this process, in GB. It needs Linux."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


def process(*arguments):
    # An installed package has its bytecode, as the peers do.
    compileall.compile_dir(Path(yudo.__file__).parent, quiet=1)
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


class Table:
    def __init__(self, title):
        self.ratios = []
        print(f"\n### {title}\n\n| Work | yudo | Peer | Times faster | Log-likelihood above the peer's |")
        print("|---|---:|---:|---:|---:|", flush=True)

    def row(self, work, ours, theirs, gap=None):
        self.ratios.append(theirs / ours)
        lead = "" if gap is None else f"{gap:+.1e}"
        print(f"| {work} | {_duration(ours)} | {_duration(theirs)} | {theirs / ours:.1f} | {lead} |", flush=True)

    def geometric_mean(self):
        print(f"| **Geometric mean** | | | **{statistics.geometric_mean(self.ratios):.1f}** | |", flush=True)


def _duration(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"
