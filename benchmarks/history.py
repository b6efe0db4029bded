"""Whether looking at runs gets slower as the store fills, or as a run grows."""

import json
import os
from contextlib import ExitStack, closing
from functools import partial
from unittest import mock
from urllib.request import Request, urlopen

from benchmarks.commands import graphx_chain
from benchmarks.measuring import OWN, ROUNDS, medians, overhead, process_seconds, scratch_product, seconds
from graphx.adapters.files.workflows import load_text
from graphx.protocol.requests import Start
from graphx.wiring import open_client

TINY = """
version: 1
name: tiny
nodes:
  check: {type: gate, condition: 1 < 2}
  done: {type: terminal, outcome: success, needs: [check]}
"""
MAP = """
version: 1
name: wide
inputs: {items: {type: array, items: {type: integer}}, ask: integer}
nodes:
  each:
    type: map
    over: inputs.items
    nodes:
      check: {type: gate, condition: item >= 0}
      ask: {type: approval, when: item == inputs.ask}
  done: {type: terminal, outcome: success, needs: [each]}
"""


def fill(product, count):
    directory = str(product.repository)
    tiny, start = load_text(TINY, directory), Start({}, directory)
    with mock.patch.dict(os.environ, product.environment, clear=True):
        client = open_client()
        with closing(client):
            for _ in range(count - 1):
                client.follow(client.start(tiny, start))
    product.cli("run", graphx_chain(product, 10))


def first_view(product):
    """The requests behind it: the page, the list of runs, and the newest run."""
    url = json.loads(product.spawn("ui", "--no-open", "--json").stdout.readline())["url"]
    address, token = url.split("/?token=")

    def get(url):
        return urlopen(Request(url, headers={"Authorization": f"Bearer {token}"})).read()

    run = product.json("status")["run"]
    return partial(
        seconds, lambda: [get(each) for each in (url, f"{address}/api/runs", f"{address}/api/runs/{run}")]
    )


def run_map(product, items, is_open):
    directory = str(product.repository)
    inputs = {"items": list(range(items)), "ask": 0 if is_open else -1}
    with mock.patch.dict(os.environ, product.environment, clear=True), closing(open_client()) as client:
        client.follow(run := client.start(load_text(MAP, directory), Start(inputs, directory)))
    return run


def items():
    with scratch_product() as product:
        for is_open, label in ((True, "an open run"), (False, "an ended run")):
            entrants = {
                f"{count:,} items:": partial(
                    process_seconds,
                    [OWN / "graphx", "status", run_map(product, count, is_open)],
                    cwd=product.repository,
                    env=product.environment,
                )
                for count in (5_000, 100)
            }
            work = f"`graphx status` at 5,000 items against 100, {label}"
            overhead(work, medians(entrants, 2 * ROUNDS + 1), "1.25x")


def history():
    with ExitStack() as stack:
        stores = {f"{count:,} runs:": stack.enter_context(scratch_product()) for count in (10_000, 10)}
        for product, count in zip(stores.values(), (10_000, 10), strict=True):
            fill(product, count)
        for verb in ("status", "runs"):
            entrants = {
                name: partial(
                    process_seconds, [OWN / "graphx", verb], cwd=each.repository, env=each.environment
                )
                for name, each in stores.items()
            }
            overhead(f"`graphx {verb}`", medians(entrants, 2 * ROUNDS + 1), "1.25x")
        views = {name: first_view(product) for name, product in stores.items()}
        overhead("The requests of the web page's first view", medians(views, 101), "1.25x")
