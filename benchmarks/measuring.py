"""Interleaved medians, and the Markdown rows that report them."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

from graphx.wiring import open_client
from tests.support.product import Product

ROOT = Path(__file__).parents[1]
PEERS = ROOT / ".tools" / "peers" / "bin"
OWN = Path(sys.executable).parent
ROUNDS = int(os.environ.get("BENCH_ROUNDS", "5"))


def medians(entrants, rounds=ROUNDS):
    """Each entrant is a call that gives a number, or a dict of them. They take turns."""
    results = {name: [] for name in entrants}
    for _ in range(rounds):
        for name, measure in entrants.items():
            results[name].append(measure())
    return {name: _median(values) for name, values in results.items()}


def _median(values):
    if isinstance(values[0], dict):
        return {key: statistics.median(each[key] for each in values) for key in values[0]}
    return statistics.median(values)


def seconds(call, *arguments, **options):
    began = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - began


def process_seconds(command, **options):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    return seconds(subprocess.run, command, check=True, **quiet, **options)


@contextmanager
def scratch_product():
    with tempfile.TemporaryDirectory(prefix="graphx-bench-") as folder, closing(Product(folder)) as product:
        # The first use migrates the store.
        product.cli("runs")
        yield product


def environment_of(product):
    """For calls in this process."""
    return mock.patch.dict(os.environ, product.environment, clear=True)


@contextmanager
def client_of(product):
    with environment_of(product), closing(open_client()) as client:
        yield client


def duration(value):
    return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.3g} ms"


def row(work, own, others, verdict, goal=""):
    print(f"| {work} | {own} | {others} | {verdict} | {goal} |", flush=True)


def race(work, times, goal, against=None):
    """GraphX beside its peers, and the ratio to the fastest of them or to the one named."""
    peers = {name: value for name, value in times.items() if name != "GraphX"}
    against = against or min(peers, key=peers.get)
    listed = "; ".join(f"{name} {duration(value)}" for name, value in peers.items())
    row(work, duration(times["GraphX"]), listed, f"{peers[against] / times['GraphX']:.2f}x {against}", goal)


def overhead(work, times, goal):
    """GraphX's time as a multiple of a floor's."""
    (own_name, own), (name, floor) = times.items()
    own_text = duration(own) if own_name == "GraphX" else f"{own_name} {duration(own)}"
    row(work, own_text, f"{name} {duration(floor)}", f"takes {own / floor:.2f}x", goal)
