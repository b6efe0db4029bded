"""One engine, one workload of function steps, one process. Prints a line of JSON.

    python benchmarks/engines.py ENGINE WORKLOAD SIZE FOLDER

Each engine is a function that sets itself up and returns the call to be timed, so imports, schemas and building
the graph are outside the time, except for `resume`, which counts the build. Each keeps its store's defaults.
"""

import gc
import json
import operator
import os
import resource
import signal
import sqlite3
import sys
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import Annotated, TypedDict


class Work:
    """chain, payload: SIZE steps. loop: SIZE steps in rounds of two. fanout: SIZE steps and a join.

    mutating is a chain whose steps lease and measure an empty workspace, which only GraphX can do.
    crash is a chain of SIZE + 1 whose last step kills the process, and resume finishes it.
    """

    def __init__(self, kind, size, folder):
        self.kind, self.size, self.folder, self.calls = kind, size, Path(folder), []
        self.folder.mkdir(exist_ok=True)
        self.database = str(self.folder / "graphx.db")
        count = {"loop": 2, "crash": size + 1, "resume": size + 1}.get(kind, size)
        self.names = [f"s{number}" for number in range(count)]

    def step(self):
        self.calls.append(None)
        if self.kind == "crash" and len(self.calls) > self.size:
            os.kill(os.getpid(), signal.SIGKILL)
        return os.urandom(5000).hex() if self.kind == "payload" else "ok"

    def goes_on(self):
        return len(self.calls) < self.size


def graphx(work):
    import graphx

    def step():
        return {"out": work.step()}

    flow, keys = graphx.Builder("bench"), {"side_effect": "none", "output": {"out": "string"}}
    if work.kind == "mutating":
        del keys["side_effect"]
    if work.kind == "loop":
        body = flow.loop("last", work.size, until=f"round == {work.size // 2}")
        body.function("s1", step, needs=[body.function("s0", step, **keys)], **keys)
        last = ["last"]
    elif work.kind == "fanout":
        flow.map("fan", list(range(work.size))).function("leaf", step, **keys)
        last = [flow.function("join", step, needs=["fan"], **keys)]
    else:
        last = []
        for name in work.names:
            last = [flow.function(name, step, needs=last, **keys)]
    flow.terminal("done", "success", needs=last)
    workflow, workspace = flow.build(), work.folder.with_name(f"{work.folder.name}-workspace")
    if work.kind == "resume":
        (run,) = os.listdir(work.folder / "runs")
        return lambda: graphx.resume(run, workflow, home=work.folder)

    from graphx.wiring import open_services

    workspace.mkdir()
    with closing(open_services(str(work.folder)).store) as store, store.read():
        return lambda: graphx.run(workflow, directory=workspace, home=work.folder)


def burr(work):
    from burr.core import ApplicationBuilder, Condition, action
    from burr.core.parallelism import MapStates
    from burr.core.persistence import SQLitePersister

    @action(reads=[], writes=["out"])
    def step(state):
        return state.update(out=work.step())

    class Fan(MapStates):
        reads, writes = [], ["out"]

        def action(self, state, inputs):
            return step

        def states(self, state, context, inputs):
            return [state] * work.size

        def reduce(self, state, states):
            return state.update(out=[each["out"] for each in states])

    actions = {"s0": Fan(), "s1": step} if work.kind == "fanout" else dict.fromkeys(work.names, step)
    back = [("s1", "s0", Condition.lmda(lambda _: work.goes_on(), []))] if work.kind == "loop" else []
    persister = SQLitePersister(work.database, connect_kwargs={"check_same_thread": False})
    persister.initialize()
    builder = ApplicationBuilder().with_actions(**actions).with_transitions(*pairwise(actions), *back)
    builder = builder.with_identifiers(app_id="run", partition_key="bench").with_state_persister(persister)
    app = builder.initialize_from(persister, True, default_state={}, default_entrypoint="s0").build()
    return lambda: app.run(halt_after=[] if back else list(actions)[-1:])


def burr_wal(work):
    with closing(sqlite3.connect(work.database)) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
    return burr(work)


def langgraph(work):
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.graph import END, START, StateGraph
    from langgraph.types import Send

    class State(TypedDict, total=False):
        out: str
        outs: Annotated[list, operator.add]

    graph = StateGraph(State)
    if work.kind == "fanout":
        graph.add_sequence([(name, lambda _: {"outs": [work.step()]}) for name in ("leaf", "join")])
        graph.add_conditional_edges(START, lambda _: [Send("leaf", {})] * work.size)
    else:
        graph.add_sequence([(name, lambda _: {"out": work.step()}) for name in work.names])
        graph.set_entry_point("s0")
    if work.kind == "loop":
        graph.add_conditional_edges("s1", lambda _: "s0" if work.goes_on() else END)
    saver = SqliteSaver(sqlite3.connect(work.database, check_same_thread=False))
    saver.setup()
    app, config = (
        graph.compile(saver),
        {"configurable": {"thread_id": "run"}, "recursion_limit": work.size + 10},
    )
    # By default it writes in the background, and a crash would lose an unknown number of steps.
    durability = "sync" if work.kind == "crash" else None
    return lambda: app.invoke(None if work.kind == "resume" else {"out": ""}, config, durability=durability)


def dbos(work):
    from dbos import DBOS

    DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{work.database}", "log_level": "ERROR"})

    @DBOS.step()
    def step():
        return work.step()

    @DBOS.workflow()
    def chain():
        for _ in range(work.size):
            step()

    DBOS.launch()
    return chain


def main(engine, kind, size, folder):
    set_up = {"GraphX": graphx, "Burr": burr, "Burr, WAL": burr_wal, "LangGraph": langgraph, "DBOS": dbos}[
        engine
    ]
    if engine != "DBOS":
        # A small run first, so that no engine is timed importing what it loads lazily.
        set_up(Work("chain", 2, f"{folder}/warm-{kind}"))()
    work = Work(kind, int(size), f"{folder}/timed")
    began = time.perf_counter()
    run = set_up(work)
    built = time.perf_counter()
    # Otherwise a collection that the set-up made due falls within some runs and not others.
    gc.collect()
    started = time.perf_counter()
    run()
    ended = time.perf_counter()
    expected = {"resume": 1, "fanout": work.size + 1}.get(kind, work.size)
    assert len(work.calls) == expected, f"{engine} ran {len(work.calls)} steps, not {expected}"
    with closing(sqlite3.connect(work.database)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    figures = {"build": built - began, "run": ended - started, "memory": memory}
    print(json.dumps(figures | {"stored": os.path.getsize(work.database)}), flush=True)
    # Some engines leave threads behind.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
