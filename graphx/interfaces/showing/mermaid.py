"""Writes a picture as a Mermaid flowchart."""

import re
from collections.abc import Iterator
from itertools import count

from graphx.core.kinds import KINDS
from graphx.interfaces.showing.links import Link
from graphx.interfaces.showing.picture import Box, Iterations, Picture
from graphx.interfaces.showing.text import one_line
from graphx.interfaces.showing.words import counted

# Mermaid draws nothing larger, unless its `maxEdges` and `maxTextSize` are raised.
_MOST_ARROWS, _MOST_CHARACTERS = 500, 50_000

_SHAPES = {
    **{name: ("(", ")") for name, kind in KINDS.items() if kind.asks_model},
    "verifier": ("{{", "}}"),
    "gate": ("{{", "}}"),
    "approval": ("[/", "\\]"),
    "merge": ("[\\", "/]"),
    "terminal": ("([", "])"),
    "start": ("((", "))"),
    "end": ("(((", ")))"),
}
_ARROWS = {"settles": "==>", "from": "==>", "after": "--o", "always": "--o", "read": "-.->", "order": "-.->"}
_WORDS = {"unpassed": "did not pass"}
# A fill and a line. They are set with the text's colour, so that they suit a light and a dark theme.
_BLUE, _AMBER, _GREY = ("#dbeafe", "#2563eb"), ("#fef3c7", "#d97706"), ("#f3f4f6", "#9ca3af")
_COLOURS = {
    **dict.fromkeys(("queued", "running", "sleeping"), _BLUE),
    **dict.fromkeys(("waiting", "blocked"), _AMBER),
    **dict.fromkeys(("pending", "skipped", "cancelled"), _GREY),
    "ambiguous": ("#f3e8ff", "#9333ea"),
    "succeeded": ("#dcfce7", "#16a34a"),
    "unpassed": ("#ffedd5", "#ea580c"),
    "failed": ("#fee2e2", "#dc2626"),
}
# Inside quotes Mermaid still reads HTML, Markdown, icons, maths, directives, and `direction` before a space.
_SPECIAL = re.compile(r"[^\w .,()/=+'?!·…-]|(?<![^\W_])_|_(?![^\W_])|(?<=direction) |(?<=www)\.", re.IGNORECASE)
# Mermaid 11 looks for these pairs after it has decoded entities, so a zero-width space has to part them.
_PAIRS = re.compile(r"(?<=\$)(?=\$)|(?<=:)(?=fa-)|(?<=\\)(?=n)|(?<=ﬂ)(?=°)|(?<=¶)(?=ß)")
_ENTITIES = {'"': "quot", "<": "lt", ">": "gt", "&": "amp"}


def flowchart(picture: Picture, title: str) -> str:
    chart = _Chart()
    lines = ["flowchart TD", f"    %% {_escaped(one_line(title))}", *chart.lines(picture, "    ")]
    for name, (style, members) in chart.classes.items():
        lines += [f"    classDef {name} {style}", f"    class {','.join(members)} {name}"]
    return "\n".join(lines) + "\n"


def is_oversize(picture: Picture, text: str) -> bool:
    return len(text) > _MOST_CHARACTERS or _arrows(picture) > _MOST_ARROWS


def _arrows(picture: Picture) -> int:
    return len(picture.links) + sum(_arrows(box.body) for box in picture.boxes if box.body)


class _Chart:
    def __init__(self) -> None:
        # Ids are numbers, because a node's own may be one of Mermaid's keywords.
        self._numbers = count(1)
        self.classes: dict[str, tuple[str, list[str]]] = {}

    def lines(self, picture: Picture, indent: str) -> Iterator[str]:
        ids: dict[str, str] = {}
        for box in picture.boxes:
            ids[box.id] = name = f"n{next(self._numbers)}"
            self._classify(name, box)
            if box.body is None:
                opening, closing = _SHAPES.get(box.kind, ("[", "]"))
                yield f"{indent}{name}{opening}{_label(*_describe(box))}{closing}"
                continue
            # Mermaid leaves room for one short line of title, so the rest is a note inside.
            title, kind, *details = _describe(box)
            yield f"{indent}subgraph {name} [{_label(f'{title} · {kind}')}]"
            if details:
                yield f"{indent}    {name}_note[{_label(*details)}]"
                self._add("remark", "fill:none,stroke:none,font-size:85%", f"{name}_note")
            yield from self.lines(box.body, f"{indent}    ")
            yield f"{indent}end"
        yield from (f"{indent}{ids[it.source]} {_arrow(it)} {ids[it.target]}" for it in picture.links)

    def _classify(self, name: str, box: Box) -> None:
        if box.state:
            fill, line = _COLOURS[box.state]
            if box.body:
                self._add(f"{box.state}Block", f"fill:none,stroke:{line}", name)
            else:
                self._add(box.state, f"fill:{fill},stroke:{line},color:#111827", name)

    def _add(self, group: str, style: str, member: str) -> None:
        self.classes.setdefault(group, (style, []))[1].append(member)


def _describe(box: Box) -> list[str]:
    if box.kind in ("start", "end"):
        return [box.kind]
    if box.kind == "more":
        return [box.remark, *box.captions]
    facts = (box.kind, box.trait, box.state and _WORDS.get(box.state, box.state))
    lines = [box.id, " · ".join(filter(None, facts)), *box.captions]
    if box.remark and box.state in ("failed", "unpassed"):
        lines.append(one_line(box.remark, 60))
    return [*lines, *_describe_scopes(box.scopes)] if box.scopes else lines


def _describe_scopes(scopes: Iterations) -> Iterator[str]:
    states = ", ".join(f"{number} {_WORDS.get(state, state)}" for state, number in scopes.tally.items())
    opened = sum(scopes.tally.values())
    has_more = scopes.noun == "item" and (scopes.total or 0) > opened
    yield f"{f'{opened} of {scopes.total} items' if has_more else counted(opened, scopes.noun)} ({states})"
    for scope in scopes.named:
        name = scope.label if scopes.noun == "item" else f"{scopes.noun} {scope.number}"
        if scope.shown and scopes.noun != "step":
            yield f"showing {name}"
        elif scopes.noun == "item" and scope.state in ("failed", "unpassed", "ambiguous", "blocked", "waiting"):
            yield f"also {name} · {_WORDS.get(scope.state, scope.state)}"


def _arrow(link: Link) -> str:
    return _ARROWS.get(link.kind, "-->") + (f"|{_label(link.label)}|" if link.label else "")


def _label(*lines: str) -> str:
    return f'"{"<br>".join(map(_escaped, lines))}"'


def _escaped(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"#{_ENTITIES.get(found[0], ord(found[0]))};", _PAIRS.sub("\u200b", text))
