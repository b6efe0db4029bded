"""What `spec` works out from a spec before any agent starts."""

import re
from collections.abc import Iterator
from itertools import groupby

from graphx.core.expressions.markdown import Item, open_items
from graphx.protocol.programs import programs

# spec-kit's mark for a task that may run beside its neighbours.
_PARALLEL = re.compile(r"^.{0,20}\[P\]")
_NUMBERED = re.compile(r"[*_]*(?:\d+[.):]|T\d+\b|(?:phase|step|stage|part|milestone|task)\s+\d)", re.I)
_DEPENDENT = re.compile(
    r"\b(?:depend(?:s|ing) on|dependenc(?:y|ies)\W*:|blocked by|builds on|requires|prerequisite)"
    r"|^(?:then|next|finally|after|once)\b|\((?:after|needs)\b"
    r"|\b(?:after|needs) (?:T\d|#\d|task|step|item|phase)",
    re.I,
)
_OPEN_BOX = re.compile(r"^[^`]*(?:\[[ -]\](?!\()|\u2610)")

type Share = list[str]


def schedule(spec: str, gates: list[str], todo: list[str], parallel: bool) -> dict[str, object]:
    return {"programs": programs(gates), "phases": phases(spec, todo) if parallel else []}


def phases(spec: str, todo: list[str]) -> list[list[Share]]:
    """The open items as phases that run in order, each with one share or two. Empty if one agent does all."""
    items = open_items(spec)
    listed = {line for item in items for line in item.lines}
    lines = re.split(r"\r\n?|\n", spec)
    # A box outside a list would be in nobody's share.
    if any(_OPEN_BOX.search(line) for at, line in enumerate(lines) if at not in listed):
        return []
    found: list[list[Share]] = []
    for group in _independent_groups([item for item in items if item.text in todo]):
        half = (len(group) + 1) // 2
        if len(group) > 1:
            found.append([group[:half], group[half:]])
        elif found and len(found[-1]) == 1:
            found[-1][0] += group
        else:
            found.append([group])
    return found if any(len(phase) > 1 for phase in found) else []


def _independent_groups(items: list[Item]) -> Iterator[list[str]]:
    """Runs of items that do not wait for each other. They never cross a heading or leave a list."""
    is_marked = any(_PARALLEL.match(item.text) for item in items)

    def is_free(item: Item) -> bool:
        is_ordered = item.numbered or _NUMBERED.match(item.text)
        allowed = _PARALLEL.match(item.text) if is_marked else not is_ordered
        return bool(allowed) and not _DEPENDENT.search(item.text)

    for (_, free), run in groupby(items, lambda item: (item.under, is_free(item))):
        texts = [item.text for item in run]
        yield from [texts] if free else ([text] for text in texts)
