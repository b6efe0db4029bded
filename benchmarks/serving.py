"""The MCP server beside an empty one, and what waiting costs."""

import json
import subprocess
import time
from datetime import datetime
from functools import partial

import psutil

from benchmarks.commands import graphx_chain
from benchmarks.measuring import OWN, ROUNDS, duration, medians, overhead, row, scratch_product, seconds
from tests.support.waiting import wait_for

EMPTY = """
from mcp.server import MCPServer
server = MCPServer("empty")
@server.tool()
def graphx_status(run: str) -> str:
    return run
server.run()
"""
HOLDING = """
nodes:
  hold: {type: command, run: 'read line < $OUTSIDE/gate'}
  done: {type: terminal, outcome: success, needs: [hold]}
"""
ASKING = """
nodes:
  ok: {type: approval, prompt: "Go?"}
  go: {type: gate, condition: ok.passed}
  keep: {type: command, sideEffect: none, run: sleep 600}
  done: {type: terminal, outcome: success, needs: [go, keep]}
"""


def session(product, command, run):
    began = time.perf_counter()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        command, cwd=product.repository, env=product.environment, bufsize=0, **pipes
    ) as server:
        lines = open(server.stdout.fileno(), "rb", closefd=False)  # noqa: SIM115

        def send(**message):
            server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

        def call(method, **params):
            send(id=1, method=method, params=params)
            assert not json.loads(lines.readline())["result"].get("isError")

        call(
            "initialize",
            protocolVersion="2025-06-18",
            capabilities={},
            clientInfo={"name": "b", "version": "0"},
        )
        send(method="notifications/initialized")
        call("tools/list")
        start_up = time.perf_counter() - began
        status = partial(seconds, call, "tools/call", name="graphx_status", arguments={"run": run})
        return {"start": start_up, "call": medians({"call": status}, 101)["call"]}


def serving():
    with scratch_product() as product:
        run = product.json("run", graphx_chain(product, 10))["run"]
        servers = {"GraphX": [OWN / "graphx", "mcp"], "an empty server": [OWN / "python", "-c", EMPTY]}
        results = medians({name: partial(session, product, command, run) for name, command in servers.items()})
    overhead("MCP start-up", {name: each["start"] for name, each in results.items()}, "1.3x")
    overhead("An MCP status call", {name: each["call"] for name, each in results.items()}, "5x")


def event_time(product, run, kind, path):
    query = "SELECT at FROM v_events WHERE run = ? AND kind = ? AND path = ?"
    found = wait_for(lambda: product.sql(query, run, kind, path), f"{kind} of {path}")
    return datetime.fromisoformat(found[0][0]).timestamp()


def waiting():
    with scratch_product() as product:
        subprocess.run(["mkfifo", product.outside / "gate"], check=True)
        idle = []

        def handover():
            holder, _ = product.detach(HOLDING)
            event_time(product, holder, "attempt.active", "hold")
            waiter, pid = product.detach(HOLDING)
            event_time(product, waiter, "node.queued", "hold")
            idle.append(psutil.Process(pid).cpu_percent(5))
            (product.outside / "gate").write_text("\n")
            delay = event_time(product, waiter, "lease.granted", "hold")
            delay -= event_time(product, holder, "lease.released", "hold")
            (product.outside / "gate").write_text("\n")
            product.wait_for_run(waiter, "succeeded")
            return delay

        def answer():
            run, _ = product.detach(ASKING)
            event_time(product, run, "node.waiting", "ok")
            product.cli("approve", run, "ok")
            delay = event_time(product, run, "node.succeeded", "go")
            product.cli("cancel", run)
            return delay - event_time(product, run, "decision.approve", "ok")

        times = medians({"lease": handover, "answer": answer}, min(ROUNDS, 3))
    row("A freed lease reaches another run", duration(times["lease"]), "", "", "50 ms")
    row("An answer reaches a live host", duration(times["answer"]), "", "", "50 ms")
    row("A host that waits for a lease", f"{sum(idle) / len(idle):.1f}% of a core", "", "", "1%")
