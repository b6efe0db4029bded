"""What must not grow faster than its job: decisions, planning a rerun, a growing file and an endless loop."""

import random
import subprocess
import time
from contextlib import ExitStack, closing
from functools import partial

from benchmarks.measuring import (
    OWN,
    ROUNDS,
    client_of,
    duration,
    medians,
    overhead,
    process_seconds,
    row,
    scratch_product,
    seconds,
)
from graphx.adapters.files.workflows import load_text
from graphx.protocol.decisions import Answer
from graphx.protocol.requests import Start
from tests.mcp.client import Client

ASKING = """
version: 1
name: asking
inputs: {items: {type: array, items: {type: integer}}}
nodes:
  each:
    type: map
    over: inputs.items
    maxParallel: 50
    nodes:
      ask: {type: approval, when: item < 50, prompt: Go}
  done: {type: terminal, outcome: success, needs: [each]}
"""
OFFERING = """
inputs: {items: {type: array, items: {type: integer}}}
maxParallel: 16
nodes:
  each:
    type: map
    over: inputs.items
    nodes:
      look: {type: agent, sideEffect: none, when: item < 16, prompt: Look}
  done: {type: terminal, outcome: success, needs: [each]}
"""
EDITS = """
nodes:
  each:
    type: map
    over: "%s"
    nodes: {edit: {type: command, run: [install, -D, /dev/null, "{{ item // 50 }}/{{ item }}.txt"]}}
  check: {type: verifier, run: test -e fixed, needs: [each]}
  done: {type: terminal, outcome: success, needs: [check]}
"""
APPENDS = """
nodes:
  grow: {type: loop, max: 20, until: round == 20, nodes: {add: {type: command, run: "date +%N >> log"}}}
  done: {type: terminal, outcome: success, needs: [grow]}
"""
ENDLESS = """
nodes:
  spin: {type: loop, max: %d, until: not g.passed, nodes: {g: {type: gate, condition: true}}}
  done: {type: terminal, outcome: success, needs: [spin]}
"""
# A child's peak counts its parent's memory, so the parent must be small.
PEAK_MEMORY = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def decisions():
    with scratch_product() as product, client_of(product) as client:
        directory = str(product.repository)

        def answering(count):
            items = list(reversed(range(count)))
            client.follow(run := client.start(load_text(ASKING, directory), Start({"items": items}, directory)))
            paths = iter([each.path for each in client.attention(run)])
            return lambda: seconds(client.decide, run, Answer(next(paths), True))

        times = medians({f"{count:,} items:": answering(count) for count in (5_000, 100)}, 41)
        overhead("A decision at 5,000 items against 100", times, "1.25x")


def binds():
    with scratch_product() as few, scratch_product() as many, ExitStack() as clients:

        def binding(product, count):
            client = clients.enter_context(closing(Client(product)))
            inputs = {"items": list(reversed(range(count)))}
            run = client.call(
                "start", workflow=product.workflow(OFFERING), inputs=inputs, dispatch="controller"
            )

            tickets = set()
            while len(tickets) < 16:
                offered = client.call("next", run=run["run"], thread="controller")["tasks"]
                tickets.update(each["ticket"] for each in offered)
            return lambda: seconds(
                client.call, "bind", ticket=(ticket := tickets.pop()), thread=f"for-{ticket}"
            )

        times = medians({"5,000 items:": binding(many, 5_000), "100 items:": binding(few, 100)}, 15)
        overhead("`graphx_bind` at 5,000 items against 100", times, "1.25x")


def reruns():
    def planning(product, count):
        text = EDITS.replace('"%s"', str(list(range(count))))
        run = product.run(text, code=None)["run"]
        (product.repository / "fixed").touch()
        command = [OWN / "graphx", "rerun", run, "--dry-run"]
        return partial(process_seconds, command, cwd=product.repository, env=product.environment)

    with scratch_product() as few, scratch_product() as more, scratch_product() as most:
        counts = {12: few, 120: more, 2000: most}
        times = medians({count: planning(product, count) for count, product in counts.items()}, ROUNDS)
    for large, small, goal in ((120, 12, "5x"), (2000, 120, "17x")):
        pair = {f"{count:,} edits:": times[count] for count in (large, small)}
        overhead(f"Planning a rerun of {large:,} edits against {small}, after a fix by hand", pair, goal)


def appends():
    with scratch_product() as product:
        size = (product.repository / "log").write_bytes(random.Random(0).randbytes(5_000_000))
        product.run(APPENDS)
        stored = sum(each.stat().st_size for each in (product.home / "snapshots").rglob("*") if each.is_file())
        row(
            "Stored for 20 appends to a 5 MB file",
            f"{stored / 1e6:.1f} MB",
            "",
            f"{stored / size:.2f}x the file",
            "4x",
        )


def endless_loops():
    with scratch_product() as product:

        def spin(most):
            command = [
                OWN / "python",
                "-c",
                PEAK_MEMORY,
                OWN / "graphx",
                "run",
                product.workflow(ENDLESS % most),
            ]
            began = time.perf_counter()
            peak = subprocess.check_output(command, cwd=product.repository, env=product.environment)
            return f"{duration(time.perf_counter() - began)}; {int(peak) / 1000:.0f} MB"

        row("An endless loop with `max: 1000000000`, until it is refused", spin(10**9), "", "", "at its start")
        row(
            "An endless loop of 400,000 rounds",
            spin(400_000),
            f"40,000 rounds: {spin(40_000)}",
            "",
            "flat memory",
        )


def growing():
    decisions()
    binds()
    reruns()
    appends()
    endless_loops()
