"""Whether looking at runs gets slower as the store fills."""

import os
import re
import urllib.request
from contextlib import ExitStack, closing
from functools import partial
from unittest import mock

from benchmarks.commands import graphx_chain
from benchmarks.measuring import OWN, ROUNDS, medians, overhead, process_seconds, scratch_product, seconds
from graphx.adapters.files.workflows import load_text
from graphx.application.following import follow
from graphx.application.starting import Start, start_run
from graphx.wiring import open_services

TINY = """
version: 1
name: tiny
nodes:
  check: {type: gate, condition: 1 < 2}
  done: {type: terminal, outcome: success, needs: [check]}
"""


def fill(product, count):
    directory = str(product.repository)
    start = Start(load_text(TINY, directory).workflow, {}, directory, directory)
    with mock.patch.dict(os.environ, product.environment, clear=True):
        services = open_services()
        with closing(services.store):
            for _ in range(count - 1):
                started = start_run(services, start)
                follow(services, started.run, committer=started.committer)
    product.cli("run", graphx_chain(product, 10))


def first_view(product):
    address, token = re.search(
        r"(http://[^/]+)/.*token=([\w-]+)", product.spawn("ui", "--no-open").stdout.readline()
    ).groups()
    request = urllib.request.Request(f"{address}/api/runs", headers={"Authorization": f"Bearer {token}"})
    return partial(seconds, lambda: urllib.request.urlopen(request).read())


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
        overhead("The web page's list of runs", medians(views, 101), "1.25x")
