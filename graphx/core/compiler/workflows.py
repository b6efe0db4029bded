"""Runs the passes over a file and the files that it uses, and puts the IR together."""

from functools import cache

from msgspec.structs import replace

from graphx.core import ir
from graphx.core.compiler.declarations import declared_fields
from graphx.core.compiler.drafts import Compiled, Draft, DraftGraph
from graphx.core.compiler.graphs import check_graphs
from graphx.core.compiler.machines import check_machine
from graphx.core.compiler.outline import agent_sets, check_names, outline
from graphx.core.compiler.params import read_params
from graphx.core.compiler.problems import Location, Problems
from graphx.core.compiler.prompts import Prompts
from graphx.core.compiler.reach import mark_unread
from graphx.core.compiler.shapes import check_shape, keys_of
from graphx.core.compiler.source import Source, SourceReader
from graphx.core.compiler.typecheck import TypeCheck
from graphx.core.compiler.values import ValueReader, as_typed, entries_of, mapping_of
from graphx.core.compiler.verdicts import check_verdicts
from graphx.core.compiler.waits import link
from graphx.core.expressions.tree import Expr
from graphx.core.wording import as_mapping, shown
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError, InvalidWorkflow
from graphx.protocol.keys import Kind
from graphx.protocol.values import Json, JsonObject
from graphx.protocol.workflow import WorkflowFile, Workspace


def compile_workflow(source: Source, reader: SourceReader) -> ir.Workflow:
    """Raises InvalidWorkflow with every problem that was found."""
    compilation = _Compilation(reader)
    compiled = compilation.compile(source, 0)
    compilation.problems.raise_if_any()
    assert compiled
    return compiled.workflow


class _Compilation:
    def __init__(self, reader: SourceReader) -> None:
        self.problems = Problems()
        self._reader = reader
        self._find = cache(self._find_once)
        # The files being compiled, outermost first, and those that are done.
        self._open: dict[str, Source] = {}
        self._done: dict[str, Compiled | None] = {}

    def compile(self, source: Source, depth: int) -> Compiled | None:
        if source.key not in self._done:
            self._open[source.key] = source
            self._done[source.key] = self._file(source, depth)
            del self._open[source.key]
        return self._done[source.key]

    def _file(self, source: Source, depth: int) -> Compiled | None:
        problems, place = self.problems, Location(source.document)
        problems.extend(source.document.problems)
        if source.document.data is None:
            problems.add(place, "missing_key", "the file is empty", "start with version: 1, a name and nodes")
            return None
        if (given := as_mapping(source.document.data)) and "cases" in given and "nodes" not in given:
            message, fix = "these are test cases, not a workflow", "give this file to `graphx test`"
            problems.add(place / "cases", "unknown_key", message, fix, key=True)
            return None
        keys, sound = check_shape(WorkflowFile, source.document.data, place, "the workflow", problems)
        inputs = declared_fields(keys.get("inputs", {}), place / "inputs", problems)
        settings = _settings(keys, place, problems)
        ignore, secrets = _ignores(keys, place, problems), _secrets(keys, place, problems)
        name, description = _label(keys, "name", place, problems), _label(keys, "description", place, problems)
        if "nodes" not in keys:
            return None

        agents = agent_sets(keys.get("agents", {}), place / "agents", problems)
        top = outline(keys["nodes"], place / "nodes", None, agents, problems)
        nodes = list(top.walk())
        check_names(top, problems)
        size = self._read(nodes, source, depth)
        if size is None:
            return None
        for node in nodes:
            if node.kind == "machine" and node.body:
                check_machine(node, node.body, problems)
            link(node, problems)
        check_graphs(top, place / "nodes", all(node.sound for node in nodes), problems)
        types = TypeCheck(inputs if sound or "inputs" in keys else None, problems)
        types.check(settings)
        types.check_graph(top)
        mark_unread(top)
        # Another problem may have hidden the wait or the read that handles a no.
        if not problems.any:
            check_verdicts(top, problems)

        for used in dict.fromkeys(node.used for node in nodes if node.used):
            ignore, secrets = [*ignore, *used.workflow.ignore], [*secrets, *used.workflow.secrets]
        workflow = ir.Workflow(
            1,
            name,
            _graph(top, problems, inputs),
            description,
            _in_fixed_order(settings.params),
            _once(ignore),
            _once(secrets),
        )
        terminals = [node for node in top.nodes.values() if node.kind == "terminal"] if depth else []
        return Compiled(workflow, tuple((node, types.output_of(node)) for node in terminals), *size)

    def _read(self, nodes: list[Draft], source: Source, depth: int) -> tuple[int, int, int] | None:
        """Reads each node's keys and files. Returns the size of it all, or None if that is past a limit."""
        count, characters, height = 0, len(source.document.text), 0
        prompts = Prompts(self._reader, source)
        for node in nodes:
            level = sum(1 for _ in node.outwards())
            if "uses" in node.keys and depth + level <= limits.BLOCK_DEPTH:
                node.used = self._use(node, source, depth + level)
                node.sound &= node.used is not None
            read_params(node, source.folder, prompts, self.problems)
            count += 1 + (node.used.nodes if node.used else 0)
            characters += node.used.characters if node.used else _inherited_characters(node)
            height = max(height, level + (node.used.depth if node.used else 0))
            for size, most, what in (
                (count, limits.NODES, "nodes"),
                (characters + prompts.characters, limits.WORKFLOW_CHARACTERS, "characters"),
                (depth + height, limits.BLOCK_DEPTH, "levels of blocks"),
            ):
                if size > most:
                    message = (
                        f"with its prompts and sub-workflows written out, the workflow has over {most:,} {what}"
                    )
                    self.problems.add(
                        node.place, "limit", message, "split it, or repeat work with a map", key=True
                    )
                    return None
        return count, characters + prompts.characters, height

    def _find_once(self, reference: str, origin: str) -> Source:
        return self._reader.workflow(reference, self._open[origin])

    def _use(self, node: Draft, origin: Source, depth: int) -> Compiled | None:
        place = node.at("uses")
        try:
            source = self._find(node.keys["uses"], origin.key)
        except InvalidWorkflow as error:
            self.problems.extend(error.problems)
            return None
        except GraphXError as error:
            self.problems.add(place, error.code, error.cause, error.fix)
            return None
        if source.key in self._open:
            chain = " -> ".join(each.document.file for each in (*self._open.values(), source))
            self.problems.add(
                place, "recursive_workflow", f"a workflow uses itself: {chain}", "repeat with a loop"
            )
            return None
        return self.compile(source, depth)


def _inherited_characters(node: Draft) -> int:
    shared = [key for key, places in node.inherited.items() if places[0].path[0] == "agents"]
    return sum(len(str(node.keys.get(key, ""))) for key in shared)


def _settings(keys: JsonObject, place: Location, problems: Problems) -> Draft:
    """`maxParallel` and `budget`, as the params of a node that sees only the inputs."""
    settings = Draft("", None, place, DraftGraph())
    for key, schema in keys_of(WorkflowFile).items():
        if schema is not None and key in keys:
            settings.params[key] = ValueReader(settings, problems).value(keys[key], place / key, key, schema)
    return settings


def _ignores(keys: JsonObject, place: Location, problems: Problems) -> list[str]:
    workspace = check_shape(Workspace, keys.get("workspace", {}), place / "workspace", "workspace", problems)[0]
    for index, glob in enumerate(workspace.get("ignore", ())):
        if "{{" in glob:
            at = place / "workspace" / "ignore" / index
            problems.add(at, "invalid_value", "workspace.ignore cannot hold a template", "write the glob out")
    return workspace.get("ignore", [])


def _secrets(keys: JsonObject, place: Location, problems: Problems) -> list[str]:
    for index, name in enumerate(keys.get("secrets", ())):
        if not name.isidentifier():
            # What was written may be the secret itself, so it is not shown.
            message = "this is not the name of an environment variable"
            problems.add(
                place / "secrets" / index, "invalid_value", message, "write only a name, such as API_TOKEN"
            )
    return keys.get("secrets", [])


def _label(keys: JsonObject, key: str, place: Location, problems: Problems) -> str:
    if key not in keys:
        return ""
    text: Json = as_typed(keys[key], place / key)
    if isinstance(text, str) and (text.strip() or key != "name"):
        return text
    problems.add(place / key, "wrong_type", f"{key} must be some text, not {shown(text)}", "write it in quotes")
    return ""


def _once(names: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _graph(
    scope: DraftGraph, problems: Problems, fields: tuple[ir.Field, ...], start: str | None = None
) -> ir.Graph:
    return ir.Graph(
        tuple(_node(node, node.kind, problems) for node in scope.nodes.values() if node.kind), fields, start
    )


def _node(node: Draft, kind: Kind, problems: Problems) -> ir.Node:
    keys = node.keys
    used = node.used and node.used.workflow
    body = replace(used.graph, budget=used.params.get("budget")) if used else None
    return ir.Node(
        id=node.id,
        kind=kind,
        description=_label(keys, "description", node.place, problems),
        # Sorted, so that the order of keys changes no digest.
        waits=tuple(sorted(node.waits, key=lambda wait: (wait.path, wait.mode, wait.field or ""))),
        when=node.when,
        continues_on_failure=node.continues,
        side_effect=node.side_effect,
        params=_in_fixed_order(node.params),
        output=node.output,
        outcome=keys.get("outcome"),
        target=keys.get("settles") or keys.get("from"),
        expires=keys.get("expires", True),
        unread=node.unread,
        continue_from=tuple(keys["continueFrom"].split(".")) if "continueFrom" in keys else (),
        body=_graph(node.body, problems, node.state, keys.get("start")) if node.body else body,
        until=node.until,
        patch=dict(sorted(node.patch.items())),
        routes=tuple(route for route, _ in node.routes),
        router=node.router,
    )


def _in_fixed_order(params: dict[str, Expr]) -> dict[str, Expr]:
    """No expression can see the order of settings, so it must not change the digest."""
    ordered = dict(sorted(params.items()))
    for key in ordered.keys() & ("budget", "env", "options", "retry", "with"):
        if entries := entries_of(ordered[key]):
            ordered[key] = mapping_of(dict(sorted(entries.items())))
    return ordered
