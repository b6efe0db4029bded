"""Random workflows. Each verifier has its own command, so the world can tell which one passed on a tree."""

import itertools

from graphx.adapters.files.workflows import load_data
from graphx.protocol.errors import InvalidWorkflow

LEAVES = ["command", "command", "agent", "verifier", "settled", "settled", "approval", "external", "function"]
BLOCKS = ["loop", "map", "worktree", "machine"]


def random_workflow(random, talks):
    while True:
        nodes = _graph(random, itertools.count(), depth=0)
        if talks:
            _let_ask(random, nodes)
        nodes["done"] = {"type": "terminal", "outcome": "success", "always": list(nodes)}
        data = {"version": 1, "name": "random", "maxParallel": random.randint(1, 4), "nodes": nodes}
        if talks and random.random() < 0.4:
            data["budget"] = {"tokens": 1}
        try:
            return load_data(data, "/").workflow
        except InvalidWorkflow:
            continue


def _let_ask(random, nodes):
    for name, node in nodes.items():
        _let_ask(random, node.get("nodes", {}))
        if node["type"] == "command" and random.random() < 0.4:
            del node["run"]
            node |= {"type": "agent", "prompt": name, "output": {"ok": "boolean"}}
        if node["type"] == "agent":
            node["ask"] = random.random() < 0.7


def _graph(random, numbers, depth):
    nodes = {}
    for _ in range(random.randint(1, 3) if depth else random.randint(2, 5)):
        name, waits = f"n{next(numbers)}", {}
        if nodes and random.random() < 0.75:
            waits = {random.choice(["needs", "needs", "after", "always"]): [random.choice(list(nodes))]}
        kind = random.choice(LEAVES + (BLOCKS if depth < 2 else []))
        nodes[name] = (
            _block(random, numbers, depth, kind) if kind in BLOCKS else _leaf(random, name, kind)
        ) | waits
        if random.random() < 0.3:
            nodes[name]["onFailure"] = "continue"
        if kind == "settled":
            nodes[f"{name}_check"] = {"type": "verifier", "run": [f"{name}_check"], "settles": name}
        elif kind == "worktree" and random.random() < 0.8:
            nodes[f"{name}_merge"] = {"type": "merge", "from": name, "commit": random.choice([None, name])}
        elif kind == "agent" and random.random() < 0.7:
            nodes[f"{name}_gate"] = {"type": "gate", "condition": f"{name}.ok"}
    return nodes


def _leaf(random, name, kind):
    effect = {"sideEffect": random.choice(["none", "workspaceMutation"])}
    node = {
        "command": {"type": "command", "run": [name], **effect},
        "agent": {"type": "agent", "prompt": name, "output": {"ok": "boolean"}, **effect},
        "function": {"type": "function", "call": f"module:{name}", **effect},
        "verifier": {"type": "verifier", "run": [name]},
        "settled": {"type": "command", "run": [name]},
        "external": {"type": "command", "run": [name], "sideEffect": "external"},
        "approval": {"type": "approval", "prompt": name},
    }[kind]
    if kind not in ("approval", "external") and random.random() < 0.3:
        node["retry"] = {"maxAttempts": 2, "delay": random.choice([0, 5]), "restore": random.random() < 0.5}
        if node.get("sideEffect") == "none" or kind == "verifier":
            del node["retry"]["restore"]
    return node


def _block(random, numbers, depth, kind):
    if kind == "machine":
        work, check = f"n{next(numbers)}", f"n{next(numbers)}"
        routes = [{"when": f"{check}.passed", "to": "end"}, {"to": work}]
        nodes = {
            work: {"type": "command", "run": [work], "patch": {"count": 1}, "next": check},
            check: {"type": "verifier", "run": [check], "settles": work, "next": routes},
        }
        state = {"count": {"type": "integer", "default": 0, "reduce": "add"}}
        return {"type": "machine", "start": work, "maxSteps": 4, "state": state, "nodes": nodes}
    keys = {
        "loop": {"max": 2},
        "map": {"over": "[1, 1, 2]", "sequential": random.random() < 0.3},
        "worktree": {},
    }
    return {"type": kind, "nodes": _graph(random, numbers, depth + 1), **keys[kind]}
