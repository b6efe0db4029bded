"""The second pass: a node's keys become expressions, fields and routes."""

from graphx.core import ir
from graphx.core.compiler.approvals import check_timeout, without_choices
from graphx.core.compiler.declarations import arguments, call_reference, declared_fields, patch_schema
from graphx.core.compiler.drafts import Draft
from graphx.core.compiler.problems import Location, Problems, suggest
from graphx.core.compiler.prompts import Prompts
from graphx.core.compiler.scripts import check_script
from graphx.core.compiler.shapes import check_shape, keys_of
from graphx.core.compiler.source import Source
from graphx.core.compiler.values import ANYTHING, ValueReader, as_typed, entries_of, is_template, mapping_of
from graphx.core.expressions.tree import Const, Expr
from graphx.core.wording import as_list, as_mapping, shown
from graphx.protocol.errors import GraphXError
from graphx.protocol.keys import ARGV, RETRY_CODES
from graphx.protocol.providers import DEFAULT_PROVIDER, command_key_of
from graphx.protocol.values import Json, JsonObject
from graphx.protocol.workflow import SHAPES, Route, Router

_LIST: JsonObject = {"type": "array"}


def read_params(node: Draft, folder: str, prompts: Prompts, problems: Problems) -> None:
    """A machine's state and a `workflow` node's file must have been read before their nodes get here."""
    if node.kind is None:
        return
    keys, values = node.keys, ValueReader(node, problems)
    if "when" in keys:
        node.when = ValueReader(node, problems, "when").expression(keys["when"], node.at("when"), "when")
    if "until" in keys:
        node.until = ValueReader(node, problems, "until").expression(keys["until"], node.at("until"), "until")
    if "state" in keys:
        node.state = declared_fields(keys["state"], node.at("state"), problems, folder=folder)
    if keys.get("output") and node.kind != "terminal":
        reserved = (
            "passed",
            "error",
            *(each.name for each in node.traits.outputs if node.traits.keeps_outputs),
        )
        written = without_choices(node, values) if node.kind == "approval" else keys["output"]
        node.output = declared_fields(written, node.at("output"), problems, reserved)
    if node.kind == "machine" or node.used:
        _with(node, values, problems)
    for key in ("prompt", "system"):
        if is_template(keys.get(key)):
            node.params[key] = values.prompt(prompts.parse(keys[key]), node.at(key), key)
    for key, schema in keys_of(SHAPES[node.kind]).items():
        if schema is not None and key in keys and key not in node.params:
            node.params[key] = _layered(node, key, schema, values)
    _special_keys(node, values, folder, problems)
    if node.traits.asks_model:
        _prompt(node, values, prompts, problems)
    _check_provider(node, problems)
    _check_retry(node, problems)
    check_timeout(node, problems)
    if node.scope.owner and node.scope.is_machine:
        _patch(node, node.scope.owner, problems)
        _routes(node, folder, problems)


def _layered(node: Draft, key: str, schema: JsonObject, values: ValueReader) -> Expr:
    """An agent's `env` and `options` may be merged from several places."""
    places = node.inherited.get(key, ())
    if len(places) < 2:
        return values.value(node.keys[key], node.at(key), key, schema)
    entries: dict[str, Expr] = {}
    for place in reversed(places):
        layer: Json = place.document.data
        for step in place.path:
            layer = layer[step]
        unset = {name: value for name, value in layer.items() if name not in entries}
        entries |= entries_of(values.value(unset, place, key, schema)) or {}
    return mapping_of(entries)


def _special_keys(node: Draft, values: ValueReader, folder: str, problems: Problems) -> None:
    keys, params = node.keys, node.params
    if "run" in keys:
        params["run"] = _run(node, "run", values, problems)
    if "setup" in keys:
        # An empty one switches the project's off.
        is_off = keys["setup"] in ("", [])
        params["setup"] = Const([]) if is_off else _run(node, "setup", values, problems)
    if "call" in keys:
        params["call"] = Const(call_reference(keys["call"], node.at("call"), folder, problems))
    if "as" in keys:
        params["as"] = Const(keys["as"])
    if "condition" in keys:
        params["condition"] = values.expression(keys["condition"], node.at("condition"), "condition") or Const(
            True
        )
    if as_list(keys.get("over")) is not None:
        params["over"] = values.value(keys["over"], node.at("over"), "over", ANYTHING)
    elif "over" in keys and (over := values.expression(keys["over"], node.at("over"), "over", _LIST)):
        params["over"] = over


def _run(node: Draft, key: str, values: ValueReader, problems: Problems) -> Expr:
    place = node.at(key)
    run = as_typed(node.keys[key], place)
    if not isinstance(run, str):
        return values.value(run, place, key, ARGV)
    if not run.strip():
        problems.add(place, "invalid_value", f"{key} is empty", "write a script, or a list of arguments")
    check_script(run, key, node, problems)
    return Const(run)


def _with(node: Draft, values: ValueReader, problems: Problems) -> None:
    if node.used:
        fields, what = node.used.workflow.graph.fields, f'input of "{node.used.workflow.name}"'
    else:
        fields, what = node.state, "state field"
    if node.sound:
        given = arguments(node.keys.get("with", {}), node.at("with"), fields, what, values, problems)
        if "with" in node.keys:
            node.params["with"] = given


def _prompt(node: Draft, values: ValueReader, prompts: Prompts, problems: Problems) -> None:
    other = node.traits.instead_of_prompt
    if "prompt" in node.keys and other in node.keys:
        problems.add(
            node.at(other), "conflicting_keys", f'"{node.id}" has prompt and {other}', "keep one", key=True
        )
    elif "promptFile" in node.keys:
        name = node.keys["promptFile"]
        try:
            file = prompts.file(name)
        except GraphXError as error:
            fix = "write the path out" if is_template(name) else error.fix
            problems.add(node.at(other), error.code, error.cause, fix)
            node.sound = False
        else:
            node.params["prompt"] = _prompt_file(file, values, prompts)
    elif "prompt" not in node.keys and other not in node.keys and node.sound:
        message = f'the {node.kind} "{node.id}" has no prompt'
        problems.add(node.place, "missing_key", message, f"add prompt or {other}", key=True)


def _prompt_file(file: Source, values: ValueReader, prompts: Prompts) -> Expr:
    text = file.document.text
    if not is_template(text):
        return Const(text)
    return values.prompt(prompts.parse(text, file), Location(file.document), "prompt")


def _check_provider(node: Draft, problems: Problems) -> None:
    provider = node.keys.get("provider", DEFAULT_PROVIDER)
    if command_key_of(provider) == "required" and "command" not in node.keys and node.sound:
        fix = "add command, the arguments that start the agent"
        problems.add(node.at("provider"), "missing_key", f"the provider {provider} needs a command", fix)
    elif command_key_of(provider) == "refused" and "command" in node.keys and node.sound:
        fix = "add provider: acp, or remove it"
        problems.add(
            node.at("command"), "conflicting_keys", f"the provider {provider} takes no command", fix, key=True
        )


def _check_retry(node: Draft, problems: Problems) -> None:
    if node.side_effect != "external" or "retry" not in node.params or not node.sound:
        return
    retry = entries_of(node.params["retry"])
    if retry is None or ("on" not in retry and retry.get("maxAttempts", Const(1)) != Const(1)):
        message = f'"{node.id}" is external, so it must name the errors that are safe to retry'
        fix = f"add on, a list out of {', '.join(RETRY_CODES)}"
        problems.add(node.at("retry"), "unsafe_retry", message, fix, key=True)


def _patch(node: Draft, machine: Draft, problems: Problems) -> None:
    if "patch" not in node.keys:
        return
    values, fields = ValueReader(node, problems, "patch"), {field.name: field for field in machine.state}
    for name, value in node.keys["patch"].items():
        place = node.at("patch") / name
        if name in fields:
            node.patch[name] = values.fitting(value, place, name, patch_schema(fields[name]))
        elif machine.sound:
            fix = suggest(name, fields, "declare it under state")
            problems.add(place, "unknown_field", f'the state has no field "{name:.60}"', fix, key=True)


def _routes(node: Draft, folder: str, problems: Problems) -> None:
    written, place = node.keys.get("next"), node.at("next")
    if isinstance(written, str):
        node.routes.append((ir.Route(written), place))
    elif routes := as_list(written):
        for index, route in enumerate(routes):
            _route(node, route, place / index, index == len(routes) - 1, problems)
    elif "router" in (as_mapping(written) or ()):
        keys, sound = check_shape(Router, written, place, "a router", problems)
        if sound and not keys["to"]:
            problems.add(place / "to", "invalid_route", "a router has no destination", "list node ids, or end")
        elif sound:
            node.router = call_reference(keys["router"], place / "router", folder, problems)
            node.routes += [(ir.Route(to), place / "to" / index) for index, to in enumerate(keys["to"])]
    elif "next" in node.keys:
        fix = "write a node id, end, or a list of {when, to} whose last entry has no when"
        problems.add(place, "invalid_route", f"next cannot be {shown(written)}", fix)


def _route(node: Draft, data: Json, place: Location, last: bool, problems: Problems) -> None:
    keys, sound = check_shape(Route, data, place, "a route", problems)
    when = None
    if "when" in keys:
        when = ValueReader(node, problems, "route").expression(keys["when"], place / "when", "when")
    if sound and last and "when" in keys:
        message = "the last route has a when, so the machine could have nowhere to go"
        problems.add(place, "invalid_route", message, "add a last route without one, such as {to: end}")
    elif sound and not last and "when" not in keys:
        problems.add(
            place, "invalid_route", "this route hides those after it", "give it a when, or put it last"
        )
    if "to" in keys:
        node.routes.append((ir.Route(keys["to"], when), place / "to"))
    node.sound &= sound
