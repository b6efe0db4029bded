"""Whole processes of the command line, beside rayspec."""

import json
from functools import partial

from benchmarks.measuring import OWN, PEERS, ROUNDS, medians, process_seconds, race, scratch_product
from tests.support.repository import make_repository


def graphx_chain(product, size, verb="run"):
    nodes = {f"s{n}": {"type": "command", "run": "true", "needs": [f"s{n - 1}"] * bool(n)} for n in range(size)}
    if verb == "validate":
        # Most workflows declare a field, and so pay for loading the schema validator.
        nodes["s0"]["output"] = {"out": "string"}
    nodes["done"] = {"type": "terminal", "outcome": "success", "needs": [f"s{size - 1}"]}
    path = product.outside / f"chain{size}.yaml"
    path.write_text(json.dumps({"version": 1, "name": "bench", "nodes": nodes}))
    return path


def rayspec_chain(project, size):
    steps = [{"id": f"s{n}", "shell": "true", "needs": [f"s{n - 1}"] * bool(n)} for n in range(size)]
    path = project / ".rayspec" / "workflows" / f"chain{size}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"rayspec": 1, "name": path.stem, "isolation": "none", "steps": steps}))
    return path.stem


def commands():
    contests = (
        ("100 `true` commands, whole process", "run", 100, "2x"),
        ("One command, whole process", "run", 1, "1.25x"),
        ("`validate`, 100 nodes, whole process", "validate", 100, "2x"),
    )
    with scratch_product() as product:
        project = make_repository(product.folder / "rayspec")
        for title, verb, size, goal in contests:
            own = [OWN / "graphx", verb, graphx_chain(product, size, verb)]
            peer = [PEERS / "rayspec", verb, rayspec_chain(project, size), *["--quiet"] * (verb == "run")]
            entrants = {
                "GraphX": partial(process_seconds, own, cwd=product.repository, env=product.environment),
                "rayspec": partial(process_seconds, peer, cwd=project, env=product.environment),
            }
            race(title, medians(entrants, 2 * ROUNDS + 1), goal)
