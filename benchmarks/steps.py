"""Function steps through the library, beside Burr, LangGraph and DBOS."""

import json
import os
import signal
import subprocess
import tempfile
from functools import partial

from benchmarks.measuring import OWN, PEERS, ROOT, duration, medians, overhead, race, row

ALL = ("GraphX", "Burr", "Burr, WAL", "LangGraph", "DBOS")


def measure(engine, kind, size):
    python = (OWN if engine == "GraphX" else PEERS) / "python"
    environment = {"PATH": os.environ["PATH"], "LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true"}
    with tempfile.TemporaryDirectory(prefix="graphx-bench-") as folder:

        def run(kind):
            command = [python, "-P", ROOT / "benchmarks" / "engines.py", engine, kind, str(size), folder]
            return subprocess.run(command, env=environment | {"HOME": folder}, capture_output=True, text=True)

        if kind == "resume":
            assert run("crash").returncode == -signal.SIGKILL
        done = run(kind)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


def contest(engines, kind, size):
    return medians({engine: partial(measure, engine, kind, size) for engine in engines})


def steps():
    for kind, size in (("chain", 100), ("chain", 1000), ("chain", 5000), ("loop", 1000)):
        # At 5,000 steps LangGraph writes gigabytes, and the others are no nearer than at 1,000.
        results = contest(ALL[:3] if size > 1000 else ALL, kind, size)
        times = {name: each["run"] / size for name, each in results.items()}
        shipped = min(times.keys() - {"GraphX", "Burr, WAL"}, key=times.get)
        race(f"A step of a {kind} of {size:,}", times, "2x", against=shipped)
    mutating = contest(["GraphX"], "mutating", 1000)["GraphX"]["run"] / 1000
    row("A step that also leases and measures a tiny workspace", duration(mutating), "", "")
    results = contest(ALL[:4], "fanout", 1000)
    times = {name: each["run"] for name, each in results.items()}
    race("Fan-out of 1,000 and a join", times, "2x", against=min(("Burr", "LangGraph"), key=times.get))
    results = contest(("GraphX", "Burr", "LangGraph"), "resume", 1000)
    times = {name: each["build"] + each["run"] for name, each in results.items()}
    race("Resume after 1,000 steps, with the build", times, "2x", against="LangGraph")


def growth():
    for kind in ("chain", "fanout"):
        results = medians({size: partial(measure, "GraphX", kind, size) for size in (10_000, 1000)})
        for phase in ("build", "run") if kind == "chain" else ("run",):
            times = {f"{size:,}:": each[phase] / size for size, each in results.items()}
            overhead(f"A step's share of the {phase}, {'map' if kind == 'fanout' else kind}", times, "1.25x")
        large = results[10_000]
        used = f"{large['stored'] / 10_000:.0f} B a step; {large['memory'] / 1e6:.0f} MB"
        row(
            f"Store and memory, 10,000 steps, {'map' if kind == 'fanout' else kind}",
            used,
            "",
            "",
            "1 kB; 200 MB",
        )
    results = contest(("GraphX", "Burr", "LangGraph"), "payload", 200)
    stored = {name: f"{each['stored'] / 1e6:.2f} MB" for name, each in results.items()}
    own = stored.pop("GraphX")
    row("Stored for 200 steps of 10 kB", own, "; ".join(map(" ".join, stored.items())), "", "2.5 MB")
    row("Resume after 10,000 steps", duration(measure("GraphX", "resume", 10_000)["run"]), "", "")
