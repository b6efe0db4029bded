"""A read that compiles has a value when it is evaluated, whatever fails, is skipped or is rejected."""

import itertools
import os
import re

from graphx.adapters.files.workflows import load_data
from graphx.core.engine import params
from graphx.protocol.errors import GraphXError, InvalidWorkflow
from tests.properties import graphs, simulation

SEEDS = int(os.environ.get("GRAPHX_SOUNDNESS_SEEDS", "3"))
GUARDS = ["", "", "", "{} is defined", "{}.passed", "not {}.passed", "{}.error is none"]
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


def places(nodes, earlier=()):
    """Each node that can read, with the nodes above it in its graph and in those around it."""
    for name, node in nodes.items():
        if node["type"] in ("command", "verifier"):
            yield node, earlier
        yield from places(node.get("nodes", {}), earlier)
        earlier = (*earlier, (name, node))


def random_read(random, earlier):
    name, node = random.choice(earlier)
    steps = [random.choice([name, name, name, f"previous.{name}"])]
    while "nodes" in node and random.random() < 0.8:
        steps += [f"{steps[-1]}.items[0]"] * (node["type"] == "map")
        name, node = random.choice(list(node["nodes"].items()))
        steps.append(f"{steps[-1]}.{name}")
    field = random.choice(["passed", "error.code", *FIELDS.get(node["type"], []) * 2])
    read = f"{{{{ {steps[-1]}.{field} }}}}"
    for step in reversed(steps):
        if guard := random.choice(GUARDS).format(step):
            read = f"{{% if {guard} %}}{read}{{% endif %}}"
    return f"{{% if previous is defined %}}{read}{{% endif %}}" if "previous" in read else read


def workflow_with_reads(random):
    """A random graph that ends in nodes that always run, with every random read that the compiler takes."""
    while True:
        nodes, numbers, envs = graphs._graph(random, itertools.count(), depth=0), itertools.count(), []
        for node, earlier in list(places(nodes)):
            if "settles" not in node and "next" not in node and random.random() < 0.3:
                node["when"] = random.random() < 0.5
            if "settles" not in node and earlier and random.random() < 0.5:
                envs.append(node.setdefault("env", {f"R{next(numbers)}": random_read(random, earlier)}))
        for name, node in list(nodes.items()):
            for mode in ("always", "after"):
                envs.append({f"R{next(numbers)}": random_read(random, [(name, node)]) for _ in range(3)})
                reader = {"type": "command", "run": ["read"], "sideEffect": "none", "onFailure": "continue"}
                nodes[f"{name}_{mode}"] = {**reader, mode: [name], "env": envs[-1]}
        nodes["done"] = {"type": "terminal", "outcome": "success", "always": list(nodes)}
        for _ in range(3):
            try:
                return load_data({"version": 1, "name": "reads", "nodes": nodes}, "/").workflow
            except InvalidWorkflow as error:
                for key, env in itertools.product(re.findall(r"env\.(R\d+)", error.message), envs):
                    env.pop(key, None)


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
    monkeypatch.setattr(simulation, "random_workflow", lambda random, _: workflow_with_reads(random))
    for seed in range(SEEDS):
        simulation.Simulation(tmp_path / str(seed), seed, talks=False).play(moves=0)
    assert faults == []
    assert "MappingOf" in reads
