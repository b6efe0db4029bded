"""Refuses a `settles` that could deadlock or be skipped, as either would leave a lease held for ever."""

from collections.abc import Iterator

from graphx.core import ir
from graphx.core.compiler.drafts import Draft, DraftGraph
from graphx.core.compiler.problems import Problems, suggest

_CODE = "invalid_settlement"


def check_settlements(scope: DraftGraph, problems: Problems) -> None:
    pairs = [
        (verifier, settled)
        for verifier in scope.nodes.values()
        if "settles" in verifier.keys and (settled := _settled(verifier, problems))
    ]
    if scope.is_machine:
        for verifier, settled in pairs:
            _check_comes_next(verifier, settled, problems)
        return
    _check_waits(scope, pairs, problems)


def _settled(verifier: Draft, problems: Problems) -> Draft | None:
    name, place = verifier.keys["settles"], verifier.at("settles")
    settled = verifier.scope.nodes.get(name)
    if settled is None and verifier.scope.find(name.partition(".")[0]):
        message = f'"{name}" is not in the same graph as "{verifier.id}"'
        problems.add(place, _CODE, message, "put the verifier beside the node that it settles")
    elif settled is None:
        problems.add(
            place,
            "unknown_node",
            f'there is no node "{name:.60}"',
            suggest(name, verifier.awaitable([verifier.scope])),
        )
    elif settled.sound and settled.side_effect == "none":
        message = f'"{name}" holds no mutation lease, so there is nothing to settle'
        problems.add(place, _CODE, message, f"write needs: [{name}] in place of settles")
    elif verifier.when is not None:
        message = f'a when could skip "{verifier.id}", which settles "{name}"'
        problems.add(verifier.at("when"), _CODE, message, f'move the when to "{name}"', key=True)
    elif settled.sound:
        return settled
    return None


def _check_comes_next(verifier: Draft, settled: Draft, problems: Problems) -> None:
    if any(route.to != verifier.id for route, _ in settled.routes):
        message = f'a route from "{settled.id}" could skip "{verifier.id}", which settles it'
        problems.add(verifier.at("settles"), _CODE, message, f'give "{settled.id}" next: {verifier.id}')


def _check_waits(scope: DraftGraph, pairs: list[tuple[Draft, Draft]], problems: Problems) -> None:
    """Whatever else the verifier waits for must already be met when the settled node starts."""
    others = [
        (verifier, settled, wait)
        for verifier, settled in pairs
        for wait in verifier.waits
        if wait.path != (settled.id,)
    ]
    if not others:
        return
    bits = {wait: 1 << number for number, wait in enumerate(dict.fromkeys(wait for *_, wait in others))}
    by_path: dict[tuple[str, ...], int] = {}
    for wait, bit in bits.items():
        by_path[wait.path] = by_path.get(wait.path, 0) | bit
    reads = sum(bit for wait, bit in bits.items() if wait.mode == "read")
    met: dict[str, int] = {}
    for node in scope.order:
        mask = 0
        for wait in node.waits:
            target = scope.nodes.get(wait.path[0])
            if wait.mode in ("needs", "read"):
                mask |= met.get(wait.path[0], 0)
            if wait.mode == "needs" or (wait.mode == "read" and target and target.passes_or_halts):
                mask |= by_path.get(wait.path, 0)
            elif wait.mode == "read" and len(wait.path) == 1 and target and _has_all_fields(node, wait, target):
                mask |= by_path.get(wait.path, 0) & reads
            for implied in _implied(wait):
                mask |= bits.get(implied, 0)
        met[node.id] = mask
    for verifier, settled, wait in others:
        if not met[settled.id] & bits[wait]:
            name = ".".join(wait.path)
            message = (
                f'"{verifier.id}" also waits for "{name}", which may not have passed when "{settled.id}" starts'
            )
            problems.add(verifier.waits[wait], _CODE, message, f'add {name} to the needs of "{settled.id}"')


def _has_all_fields(reader: Draft, wait: ir.Wait, target: Draft) -> bool:
    """Whether a node that lets this reader start has its whole value, even if it did not pass."""
    may_have_failed = target.continues or any(each.mode == "always" for each in reader.waits)
    return (
        not target.traits.no_may_lack_fields
        and not target.traits.is_block
        and (wait.field is not None or not may_have_failed)
    )


def _implied(wait: ir.Wait) -> Iterator[ir.Wait]:
    yield wait
    if wait.mode != "order":
        yield ir.Wait(wait.path, "always")
    if wait.mode == "read":
        yield ir.Wait(wait.path, "read")
