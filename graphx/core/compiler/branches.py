"""Finds nodes that can never run, because what they need has conditions that exclude each other."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from graphx.core import ir
from graphx.core.compiler.drafts import Draft, DraftGraph
from graphx.core.compiler.problems import Problems
from graphx.core.expressions.tree import And, Compare, Comparison, Const, Expr, Get, Name, Not, Or

# That an expression equals a constant, or does not. Both are in their stored form.
type Assumption = tuple[bytes, bytes, bool]

_OPPOSITE: dict[Comparison, Comparison] = {"!=": "==", "<=": ">", ">=": "<", "not in": "in"}
# Keeps the masks small. Claims past this many are not compared.
_MOST_CLAIMS = 4096


def check_branches(scope: DraftGraph, problems: Problems) -> None:
    if not any(node.when for node in scope.order):
        return
    conditions = {node: list(_claims(node.when, True)) if node.when else [] for node in scope.order}
    passes = {
        wait.path: _passed(wait.path) for node in scope.order for wait in node.waits if wait.mode == "needs"
    }
    masks = _masks([*(claim for claims in conditions.values() for claim in claims), *passes.values()])
    # For each node: the claims that hold if it runs, and the claims that those exclude.
    known: dict[str, tuple[int, int]] = {}
    for node in scope.order if masks else ():
        parts: list[tuple[ir.Wait | None, tuple[int, int]]] = []
        for wait in node.waits:
            if wait.mode in ("needs", "read"):
                parts.append((wait, known.get(wait.path[0], (0, 0))))
            if wait.mode == "needs":
                parts.append((wait, masks.get(passes[wait.path], (0, 0))))
        parts += [(None, masks.get(claim, (0, 0))) for claim in conditions[node]]
        holds = excluded = 0
        for wait, (claims, exclusions) in parts:
            if claims & excluded:
                _report(node, next(other for other, (_, mask) in parts if mask & claims), wait, problems)
                holds = excluded = 0
                break
            holds, excluded = holds | claims, excluded | exclusions
        known[node.id] = holds, excluded


def _report(node: Draft, first: ir.Wait | None, second: ir.Wait | None, problems: Problems) -> None:
    never = f'"{node.id}" can never run'
    if first is None:
        problems.add(
            node.at("when"), "never_runs", f"{never}: its when contradicts itself", "join the cases with or"
        )
        return
    name = ".".join(first.path)
    if second is None:
        message = f'{never}: its when is false whenever "{name}" lets it start'
        fix = f"take {name} out of needs; a read such as not {name}.passed waits for it, and so does always"
        problems.add(node.at("when"), "never_runs", message, fix)
        return
    other = ".".join(second.path)
    message = f'{never}: it needs both "{name}" and "{other}", which are on branches that exclude each other'
    fix = f"join them with after: [{name}, {other}], and read their values with default"
    problems.add(node.waits[second], "exclusive_branches", message, fix)


def _claims(expr: Expr, truth: bool) -> Iterator[Assumption]:
    """What is certain when a condition comes out as `truth`."""
    if isinstance(expr, Not):
        yield from _claims(expr.of, not truth)
    elif isinstance(expr, And | Or) and isinstance(expr, And) == truth:
        for operand in expr.operands:
            yield from _claims(operand, truth)
    elif isinstance(expr, Compare) and expr.operator in _OPPOSITE:
        yield from _claims(Compare(_OPPOSITE[expr.operator], expr.left, expr.right), not truth)
    elif isinstance(expr, Compare) and expr.operator == "==" and isinstance(expr.right, Const):
        yield _equals(expr.left, expr.right.value, truth)
    elif isinstance(expr, Compare) and expr.operator == "==" and isinstance(expr.left, Const):
        yield _equals(expr.right, expr.left.value, truth)
    else:
        yield _equals(expr, True, truth)


def _equals(subject: Expr, value: object, truth: bool) -> Assumption:
    if value is False and truth:
        value, truth = True, False
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return msgspec.json.encode(subject), msgspec.json.encode(value, order="sorted"), truth


def _passed(path: tuple[str, ...]) -> Assumption:
    subject: Expr = Name(path[0])
    for key in (*path[1:], "passed"):
        subject = Get(subject, key)
    return _equals(subject, True, True)


def _masks(claims: list[Assumption]) -> dict[Assumption, tuple[int, int]]:
    """A bit for each claim that shares its subject with another, and the bits of those that it excludes."""
    by_subject: dict[bytes, dict[Assumption, None]] = defaultdict(dict)
    for claim in claims:
        by_subject[claim[0]][claim] = None
    masks: dict[Assumption, tuple[int, int]] = {}
    for group in by_subject.values():
        if len(group) > 1 and len(masks) + len(group) <= _MOST_CLAIMS:
            bits = {claim: 1 << number for number, claim in enumerate(group, len(masks))}
            equalities = sum(bit for claim, bit in bits.items() if claim[2])
            for (subject, value, truth), bit in bits.items():
                others = equalities & ~bit if truth else 0
                masks[subject, value, truth] = bit, others | bits.get((subject, value, not truth), 0)
    return masks
