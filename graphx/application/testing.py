"""`graphx test`: whether a workflow takes the path that each case expects, and which paths no case takes."""

from collections.abc import Iterator

from graphx.core.engine.calls import Functions
from graphx.core.engine.engine import Engine
from graphx.core.engine.records import Instance
from graphx.core.engine.rehearsal import Rehearsal, checked_result
from graphx.core.expressions.evaluate import as_text
from graphx.core.ir import Graph, Node, Workflow, without_indices
from graphx.core.kinds import KINDS
from graphx.core.suggest import suggest
from graphx.protocol.cases import Case, Expectation
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import JsonObject, Record


class CaseResult(Record, frozen=True):
    name: str
    passed: bool
    problems: list[str]
    path: list[str]


class Tested(Record, frozen=True):
    cases: list[CaseResult]
    # Branches and terminals that no case reached.
    unreached: list[str]


def run_cases(workflow: Workflow, cases: list[Case], functions: Functions) -> Tested:
    nodes = dict(_nodes(workflow.graph, ""))
    results: list[CaseResult] = []
    reached: set[str] = set()
    for case in cases:
        try:
            rehearsal = Rehearsal(
                workflow, case.inputs, _results(case, nodes), functions, _unchanged(case, nodes)
            )
            rehearsal.play()
        except GraphXError as error:
            results.append(CaseResult(case.name, False, [error.message], []))
            continue
        instances = list(rehearsal.engine.records.instances.values())
        ran = sorted(
            (each for each in instances if each.passed is not None), key=lambda each: each.ended_at or ""
        )
        problems = list(_differences(case.expect, rehearsal.engine, ran))
        path = [each.path for each in ran if KINDS[each.kind].takes_result]
        results.append(CaseResult(case.name, not problems, problems, path))
        reached.update(branch for each in instances for branch in _branches_taken(each))
    return Tested(results, list(_unreached(nodes, reached)))


def _nodes(graph: Graph, prefix: str) -> Iterator[tuple[str, Node]]:
    for node in graph.nodes:
        yield prefix + node.id, node
        if node.body:
            yield from _nodes(node.body, f"{prefix}{node.id}/")


def _results(case: Case, nodes: dict[str, Node]) -> dict[str, list[JsonObject]]:
    """All are checked, even those that the case does not reach."""
    takers = [path for path, node in nodes.items() if KINDS[node.kind].takes_result]
    results = {key: given if isinstance(given, list) else [given] for key, given in case.results.items()}
    for key, given in results.items():
        path = without_indices(key)
        if path not in takers:
            fix = suggest(path, takers, "remove it")
            raise GraphXError(
                "invalid_case", f"`results` names {key}, which is no node that executes or asks", fix
            )
        for each in given:
            checked_result(nodes[path], each, f"the result of {key}")
    return results


def _unchanged(case: Case, nodes: dict[str, Node]) -> list[str]:
    for key in case.unchanged:
        if (path := without_indices(key)) not in nodes:
            fix = suggest(path, list(nodes), "remove it")
            raise GraphXError("invalid_case", f"`unchanged` names {key}, which is no node", fix)
    return case.unchanged


def _differences(expect: Expectation, engine: Engine, ran: list[Instance]) -> Iterator[str]:
    run = engine.run
    if not engine.root.ended:
        yield "the run does not end: " + " ".join(
            sorted(each.attention.message for each in engine.records.needing_attention if each.attention)
        )
        return
    terminal = next((each.path for each in ran if each.kind == "terminal" and "/" not in each.path), None)
    why = f" ({run.error.message})" if run.error else ""
    compared = {
        "outcome": (expect.outcome, run.outcome or "none"),
        "terminal": (expect.terminal, terminal),
        "output": (expect.output, run.output),
        "error": (expect.error, run.error and run.error.code),
    }
    for name, (expected, actual) in compared.items():
        if expected is not None and expected != actual:
            yield f"expected {name} {as_text(expected)}, got {as_text(actual)}{why}"
    if expect.path is not None:
        paths, listed = {each.path for each in ran}, set(expect.path)
        if missing := [path for path in expect.path if path not in paths]:
            yield f"expected to run, and did not: {', '.join(missing)}"
        if extra := [each.path for each in ran if KINDS[each.kind].takes_result and each.path not in listed]:
            yield f"ran, and not in `path`: {', '.join(extra)}"


def _branches_taken(instance: Instance) -> Iterator[str]:
    path = without_indices(instance.path)
    if instance.passed is not None:
        yield f"{path} never runs"
    elif instance.state.switched_off:
        yield f"{path} is never switched off"
    if instance.state.route:
        yield f"{path} never leads to {instance.state.route}"


def _unreached(nodes: dict[str, Node], reached: set[str]) -> Iterator[str]:
    """Of a block that never runs, only the block is named."""
    for path, node in nodes.items():
        block = path.rpartition("/")[0]
        if block and f"{block} never runs" not in reached:
            continue
        if f"{path} never runs" not in reached:
            yield f"terminal {path} is never reached" if node.kind == "terminal" else f"{path} never runs"
            continue
        branches = [f"{path} never leads to {route.to}" for route in node.routes]
        if node.when is not None and node.kind != "terminal":
            branches.append(f"{path} is never switched off")
        yield from (branch for branch in dict.fromkeys(branches) if branch not in reached)
