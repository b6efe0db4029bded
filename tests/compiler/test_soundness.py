"""A read that compiles has a value when it is evaluated, whatever fails, is skipped or is rejected."""

import itertools
import os

from graphx.adapters.files.workflows import load_data
from graphx.core.engine import params
from graphx.protocol.errors import GraphXError, InvalidWorkflow
from tests.properties import graphs, simulation

SEEDS = int(os.environ.get("GRAPHX_SOUNDNESS_SEEDS", "4"))
FIELDS = {
    "command": ["stdout"],
    "verifier": ["log"],
    "agent": ["ok"],
    "approval": ["note"],
    "merge": ["files"],
    "loop": ["rounds"],
    "worktree": ["path"],
    "machine": ["steps"],
    "map": ["items"],
}


def places(nodes, outer=()):
    """Each node that can read, with the graphs that it sees."""
    for node in nodes.values():
        if node["type"] in ("command", "verifier"):
            yield node, (*outer, nodes)
        yield from places(node.get("nodes", {}), (*outer, nodes))


def random_read(random, visible):
    name, node = random.choice([entry for nodes in visible for entry in nodes.items()])
    steps = [random.choice([name, name, f"previous.{name}"])]
    while "nodes" in node and random.random() < 0.7:
        steps += [f"{steps[-1]}.items[0]"] * (node["type"] == "map")
        name, node = random.choice(list(node["nodes"].items()))
        steps.append(f"{steps[-1]}.{name}")
    read = (
        "{{ "
        + f"{steps[-1]}.{random.choice(['passed', 'error.code', *FIELDS.get(node['type'], []) * 3])}"
        + " }}"
    )
    for step in reversed(steps):
        if guard := random.choice(["", "", f"{step} is defined", f"{step}.passed", f"not {step}.passed"]):
            read = f"{{% if {guard} %}}{read}{{% endif %}}"
    return f"{{% if previous is defined %}}{read}{{% endif %}}" if "previous" in read else read


def compiled(data):
    try:
        return load_data(data, "/").workflow
    except InvalidWorkflow:
        return None


def workflow_with_reads(random):
    workflow = None
    while workflow is None:
        nodes = graphs._graph(random, itertools.count(), depth=0)
        for node, _ in places(nodes):
            if "settles" not in node and "next" not in node and random.random() < 0.2:
                node["when"] = random.random() < 0.5
        done = {"type": "terminal", "outcome": "success", "always": list(nodes)}
        data = {"version": 1, "name": "reads", "nodes": {**nodes, "done": done}}
        workflow = compiled(data)
    readers = list(places(nodes))
    for _ in range(12 if readers else 0):
        node, visible = random.choice(readers)
        before = node.get("stdin", "")
        node["stdin"] = before + random_read(random, visible)
        if not (with_read := compiled(data)):
            node["stdin"] = before
        workflow = with_read or workflow
    return workflow


def test_a_read_that_compiles_never_fails_in_a_run(tmp_path, monkeypatch):
    evaluate, reads, faults = params.evaluate, [], []

    def watched(expr, lookup):
        reads.append(type(expr).__name__)
        try:
            return evaluate(expr, lookup)
        except GraphXError as error:
            faults.append((seed, error.message))
            raise

    monkeypatch.setattr(params, "evaluate", watched)
    monkeypatch.setattr(simulation, "random_workflow", workflow_with_reads)
    for seed in range(SEEDS):
        simulation.Simulation(tmp_path / str(seed), seed).play(moves=0)
    assert faults == []
    assert {"Text", "Get"}.intersection(reads)
