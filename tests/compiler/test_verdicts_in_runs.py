"""Random workflows that never mention a verdict compile exactly if no run of them succeeds after a no."""

import itertools
import os
from random import Random

from graphx.adapters.files.workflows import load_data
from graphx.core.compiler import workflows
from graphx.core.engine.engine import HostState
from graphx.core.engine.rehearsal import Rehearsal
from graphx.protocol.errors import InvalidWorkflow

SEEDS = int(os.environ.get("GRAPHX_VERDICT_SEEDS", "60"))
FIELDS = {"verifier": "log", "command": "stdout", "loop": "rounds", "map": "items"}


def graph(random, numbers, outer=()):
    nodes = {}
    for _ in range(random.randint(1, 3 if outer else 4)):
        kind = random.choice(["verifier", "verifier", "command", *["loop", "map"] * (not outer)])
        name, keys = f"n{next(numbers)}", {"run": "x"}
        if kind in ("loop", "map"):
            keys = {"max": 1} if kind == "loop" else {"over": [1]}
            keys["nodes"] = graph(random, numbers, [nodes])
        seen = {key: node for layer in (*outer, nodes) for key, node in layer.items()}
        nodes[name] = {"type": kind, **keys, **waits(random, seen, 0.4, "stdin" if "run" in keys else None)}
    return nodes


def waits(random, nodes, share, template):
    found, reads = {}, []
    for name, node in nodes.items():
        if node["type"] == "loop" and random.random() < 0.5:
            inner, node = random.choice(list(node["nodes"].items()))
            name = f"{name}.{inner}"
        mode = random.choice(["needs", "after", *["read"] * bool(template)])
        if random.random() >= share:
            continue
        if mode == "read":
            reads.append(f"{{{{ {name}.{FIELDS[node['type']]} }}}}")
        else:
            found.setdefault(mode, []).append(name)
    return found | ({template: {"reads": reads}} if reads else {})


def succeeds_after_a_no(workflow):
    """Tries each verifier as the only one that says no."""
    paths = {
        f"{block.id}/{node.id}" if block.body else node.id: node
        for block in workflow.graph.nodes
        for node in (block.body.nodes if block.body else [block])
    }
    checks = [path for path, node in paths.items() if node.kind == "verifier"]
    for refusing in checks:
        results = {path: [{"passed": path != refusing} if path in checks else {}] for path in paths}
        rehearsal = Rehearsal(workflow, {}, results, HostState())
        rehearsal.play()
        if rehearsal.engine.run.outcome == "success":
            return True
    return False


def test_a_workflow_is_refused_exactly_if_it_can_succeed_after_a_no(monkeypatch):
    seen = set()
    for seed in range(SEEDS):
        random = Random(seed)
        nodes = graph(random, itertools.count())
        nodes["done"] = {"type": "terminal", "outcome": "success", **waits(random, nodes, 0.95, "output")}
        data = {"version": 1, "name": "x", "nodes": nodes}
        codes = set()
        try:
            load_data(data, "/")
        except InvalidWorkflow as error:
            codes = {problem.code for problem in error.problems}
        if codes <= {"unhandled_no"}:
            with monkeypatch.context() as patched:
                patched.setattr(workflows, "check_verdicts", lambda *_: None)
                workflow = load_data(data, "/").workflow
            assert succeeds_after_a_no(workflow) == bool(codes), (seed, nodes)
            seen.add(bool(codes))
    assert seen == {True, False}
