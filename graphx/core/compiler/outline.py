"""The first pass: from mappings to drafts of nodes, with their ids checked and `agents` merged in."""

import re

from graphx.core import ir
from graphx.core.compiler.drafts import Draft, DraftGraph
from graphx.core.compiler.problems import Location, Problems, suggest
from graphx.core.compiler.shapes import check_shape
from graphx.core.wording import as_mapping, correction, meant, shown
from graphx.protocol.limits import ID_CHARACTERS
from graphx.protocol.providers import command_key_of
from graphx.protocol.values import Json, JsonObject
from graphx.protocol.workflow import SHAPES, AgentSet

type AgentSets = dict[str, tuple[JsonObject, Location]]

_KEYWORDS = (
    "and",
    "or",
    "not",
    "in",
    "is",
    "if",
    "else",
    "true",
    "false",
    "none",
    "True",
    "False",
    "None",
    "null",
)
_BUILT_IN = ("inputs", "state", "round", "previous", "index", "item", *_KEYWORDS)
_ROUTED_AWAY = ("needs", "after", "always", "when")


def agent_sets(data: JsonObject, place: Location, problems: Problems) -> AgentSets:
    return {
        name: (check_shape(AgentSet, keys, place / name, f'the agent set "{name}"', problems)[0], place / name)
        for name, keys in data.items()
    }


def outline(
    data: JsonObject, place: Location, owner: Draft | None, agents: AgentSets, problems: Problems
) -> DraftGraph:
    scope = DraftGraph(owner)
    for name, keys in data.items():
        node = scope.nodes[name] = _draft(name, keys, place / name, scope, problems)
        if node.traits.is_agent:
            _inherit(node, agents, problems)
        _machine_keys(node, problems)
        if "nodes" in node.keys:
            node.body = outline(node.keys["nodes"], node.at("nodes"), node, agents, problems)
            if not node.body.nodes:
                problems.add(node.at("nodes"), "empty_block", f'"{name}" has no nodes', "add one, or remove it")
    return scope


def check_names(top: DraftGraph, problems: Problems) -> None:
    for node in top.walk():
        owner = node.scope.owner
        reserved = (*_BUILT_IN, *_beside_nodes(owner)) if owner else _BUILT_IN
        if _check_name(node.id, node.place, reserved, problems, key=True) and owner:
            _check_shadow(node.id, node.place, owner, problems, key=True)
        name = node.keys.get("as", "item")
        is_new = name != "item" and _check_name(name, node.at("as"), _BUILT_IN, problems, key=False)
        if is_new and node.scope.find(name):
            _hides(name, node.at("as"), problems, key=False)


def _beside_nodes(block: Draft) -> list[str]:
    """The names that a block's value and its routes use for something other than its nodes."""
    return [
        "passed",
        "error",
        *(each.name for each in block.traits.outputs if each.is_given_by(block.keys)),
        *[ir.END] * (block.kind == "machine"),
    ]


def _check_name(
    name: str, place: Location, reserved: tuple[str, ...], problems: Problems, *, key: bool
) -> bool:
    if not name.isidentifier() or len(name) > ID_CHARACTERS:
        better = re.sub(r"^(?=\d|$)", "n", re.sub(r"\W+", "_", name[:40]))
        fix = f'use letters, digits and underscores, as in "{better}", here and wherever it is named'
        problems.add(place, "invalid_id", f"{shown(name)} is not an identifier", fix, key=key)
        return False
    if name in reserved:
        problems.add(place, "reserved_name", f'"{name}" is a built-in name here', "choose another", key=key)
    return name not in reserved


def _check_shadow(name: str, place: Location, owner: Draft, problems: Problems, *, key: bool) -> None:
    if owner.scope.find(name) or any(block.keys.get("as") == name for block in owner.outwards()):
        _hides(name, place, problems, key=key)


def _hides(name: str, place: Location, problems: Problems, *, key: bool) -> None:
    message = f'"{name}" is also a name outside this block, which inner nodes see'
    problems.add(place, "shadowed_name", message, "rename one of the two", key=key)


def _draft(name: str, data: Json, place: Location, scope: DraftGraph, problems: Problems) -> Draft:
    what, kinds = f'the node "{name:.60}"', list(SHAPES)
    mapping = as_mapping(data)
    if mapping is None:
        problems.add(place, "wrong_type", f"{what} must be a mapping", "give it a type and that type's keys")
    elif "type" not in mapping:
        slip = next((key for key in mapping if meant(key, ["type"])), None)
        fix = f'write type in place of "{slip}"' if slip else f"add type, one of {', '.join(kinds)}"
        problems.add(place / slip if slip else place, "missing_key", f'{what} has no "type"', fix, key=True)
    elif (kind := mapping["type"]) not in kinds:
        problems.add(
            place / "type", "unknown_type", f"{shown(kind)} is no type of node", correction(str(kind), [*kinds])
        )
    else:
        keys, sound = check_shape(SHAPES[kind], mapping, place, f'the {kind} "{name:.60}"', problems)
        return Draft(name, kind, place, scope, keys, sound=sound)
    return Draft(name, None, place, scope, sound=False)


def _inherit(node: Draft, agents: AgentSets, problems: Problems) -> None:
    """A node's own keys beat its named set's, which beat `default`. `env` and `options` merge key by key."""
    name = node.keys.get("agent", "default")
    if name != "default" and name not in agents:
        fix = suggest(name, agents, "define it under agents")
        problems.add(node.at("agent"), "unknown_agent", f'there is no agent set "{name:.60}"', fix)
        node.sound = False
    layers = [agents[key] for key in dict.fromkeys(("default", name)) if key in agents]
    if not layers:
        return
    merged: JsonObject = {}
    for keys, place in (*layers, (node.keys, node.place)):
        if "prompt" in keys or "promptFile" in keys:
            merged = {key: value for key, value in merged.items() if key not in ("prompt", "promptFile")}
        if "provider" in keys and command_key_of(keys["provider"]) != "required":
            merged.pop("command", None)
        for key, value in keys.items():
            if key in ("env", "options") and as_mapping(merged.get(key)) and as_mapping(value) is not None:
                merged[key] = {**merged[key], **value}
                node.inherited[key].append(place / key)
            else:
                merged[key], node.inherited[key] = value, [place / key]
    node.keys = merged


def _machine_keys(node: Draft, problems: Problems) -> None:
    inside = node.scope.is_machine
    for key in _ROUTED_AWAY if inside else ("next", "patch"):
        if key in node.keys:
            del node.keys[key]
            node.sound = False
            message = f"a machine's node has no {key}" if inside else f"only a machine's node has {key}"
            fix = (
                "route to it with next" if inside else "order nodes with needs, or move this one into a machine"
            )
            problems.add(node.place / key, "unknown_key", message, fix, key=True)
