"""Whether looking at runs gets slower as the store fills, or as a run grows."""

import json
import random
from contextlib import ExitStack
from functools import partial
from urllib.request import Request, urlopen

from benchmarks.commands import graphx_chain
from benchmarks.measuring import (
    OWN,
    ROUNDS,
    client_of,
    medians,
    overhead,
    process_seconds,
    scratch_product,
    seconds,
)
from graphx.adapters.files.workflows import load_text
from graphx.protocol.requests import Start

TINY = """
version: 1
name: tiny
inputs: {task: string, fine: boolean}
nodes:
  check: {type: gate, condition: inputs.fine}
  done: {type: terminal, outcome: success, needs: [check]}
"""
WORDS = ("parser", "cache", "login", "export", "search", "billing", "upload", "timeout", "schema", "retry")
# The oldest run is the only one that failed, and the only one with its words.
PAGE_REQUESTS = {
    "The requests of the web page's first view": ("/", "/api/runs", "/api/needs", "/api/runs/{run}"),
    "The page's list of runs": ("/api/runs",),
    "That list, filtered to the oldest run": ("/api/runs?status=failed&workflow=tiny",),
    "A search that finds the oldest run": ("/api/runs?text=zeppelin",),
    "A search that finds every run": ("/api/runs?text=mend",),
    "That search, filtered to the oldest run": ("/api/runs?text=mend&status=failed",),
    "A search for two letters, in the oldest run": ("/api/runs?text=zq",),
}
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
    tiny, chance = load_text(TINY, directory), random.Random(0)
    with client_of(product) as client:
        for at in range(count - 1):
            words = chance.choices(WORDS, k=12) if at else ["zeppelin", "zq"]
            inputs = {"task": f"Mend the {' '.join(words)} of ticket {at}", "fine": at > 0}
            client.follow(client.start(tiny, Start(inputs, directory)))
    product.cli("run", graphx_chain(product, 10))


def page_of(product):
    """A function that times some requests of its web page."""
    url = json.loads(product.spawn("ui", "--no-open", "--json").stdout.readline())["url"]
    address, token = url.split("/?token=")

    def get(target):
        return urlopen(Request(address + target, headers={"Authorization": f"Bearer {token}"})).read()

    latest = product.json("status")["run"]
    return lambda targets: seconds(lambda: [get(each.format(run=latest)) for each in targets])


def run_map(product, items, is_open):
    directory = str(product.repository)
    inputs = {"items": list(range(items)), "ask": 0 if is_open else -1}
    with client_of(product) as client:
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
        pages = {name: page_of(product) for name, product in stores.items()}
        for work, targets in PAGE_REQUESTS.items():
            overhead(
                work, medians({name: partial(page, targets) for name, page in pages.items()}, 101), "1.25x"
            )
