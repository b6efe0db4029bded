"""Commands for writing workflows."""

import json
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
import msgspec
lazy from click.shell_completion import CompletionItem

from graphx.adapters.files.project import read_project
from graphx.application.describing import Description, describe
from graphx.core.ir import Workflow
from graphx.interfaces.cli import completing, exits, options, output
from graphx.interfaces.showing import words
from graphx.interfaces.showing.text import one_line
from graphx.protocol.errors import GraphXError, InvalidWorkflow
from graphx.protocol.values import Json, JsonObject
lazy from graphx.adapters.files.cases import find_case_files, read_cases
lazy from graphx.adapters.files.catalogue import Entry, read_catalogue
lazy from graphx.adapters.files.proposals import propose, what_is_missing
lazy from graphx.adapters.files.starter import create_starter
lazy from graphx.application.testing import Tested, run_cases
lazy from graphx.interfaces.showing.mermaid import flowchart, is_oversize
lazy from graphx.interfaces.showing.picture import run_picture, workflow_picture
lazy from graphx.interfaces.showing.snapshot import take_snapshot
lazy from graphx.protocol.project import CONFIG
lazy from graphx.wiring import resolve_function

_EFFECTS = {"none": "reads", "workspaceMutation": "writes", "external": "external"}
_WIDEST = 40


@click.command("init", epilog=options.examples("graphx init", "graphx init release -C ~/src/app"))
@click.argument("name", default="fix")
@options.directory_option
@options.json_option
def init(name: str, directory: str, as_json: bool) -> None:
    """Create .graphx/workflows/NAME.yaml (fix.yaml by default), its test cases, and a schema for editors.

    Unless the project has a .graphx/config.toml, it proposes one from the lock files that it finds.
    """
    if not re.fullmatch(r"\w[\w-]{0,99}", name):
        raise click.BadParameter("use letters, digits, - and _", param_hint="NAME")
    paths = create_starter(directory, name)
    created = [os.path.relpath(path) for path in paths]
    missing = what_is_missing(propose(Path(directory))) if Path(directory, CONFIG) in paths else ""
    if as_json:
        output.print_json({"created": created} | ({"remark": missing} if missing else {}))
        return
    steps = ["graphx test", f"graphx run {name} -i task='What to do'"]
    output.show([("created ", "green"), path] for path in created)
    if missing:
        output.show([[(missing, "yellow")]])
    output.show([[], ["Next:"]])
    output.show(["  ", (step, "cyan")] for step in steps)


@click.command("list", epilog=options.examples("graphx list", "graphx list -C ~/src/app --json"))
@options.directory_option
@options.json_option
def list_(directory: str, as_json: bool) -> None:
    """Show the workflows that run by name, with their inputs.

    They are the project's, in .graphx/workflows/; your own, in workflows/ under the GraphX home; and the
    templates. Of two with one name, the first in that order is used.
    """
    entries = read_catalogue(directory)
    if as_json:
        output.print_json(entries)
    else:
        output.show([line for entry in entries for line in _entry_lines(entry)][1:])


def _entry_lines(entry: Entry) -> list[output.Line]:
    lines: list[output.Line] = [[], [(one_line(entry.name), "bold"), (f"  {entry.kind}", "dim")]]
    if entry.problems:
        more = f" (and {len(entry.problems) - 1} more)" * (len(entry.problems) > 1)
        lines.append([("  ✗ ", "red"), one_line(str(entry.problems[0])), more])
    if entry.description:
        lines.append(["  ", one_line(entry.description)])
    return [*lines, *_table(_input_rows(entry.inputs))]


@click.command("validate", epilog=options.examples("graphx validate fix.yaml", "graphx validate review --json"))
@options.workflow_argument
@options.directory_option
@options.json_option
def validate(workflow: str, directory: str, as_json: bool) -> None:
    """Check WORKFLOW, and list its inputs and what it would execute.

    Every problem is reported at once, with its place and a fix. Nothing is run or imported.
    """
    try:
        description = describe(options.load(workflow, directory).workflow, read_project(directory))
    except InvalidWorkflow as error:
        if not as_json:
            raise
        output.print_json({"valid": False, "problems": error.problems, "error": error.failure})
        click.get_current_context().exit(exits.BAD_USAGE)
    if as_json:
        output.print_json({"valid": True, "problems": [], **msgspec.to_builtins(description)})
    else:
        output.show(_description_lines(description))


def _description_lines(workflow: Description) -> list[output.Line]:
    facts = f"  {words.counted(workflow.node_count, 'node')} · {workflow.digest[:19]}"
    lines: list[output.Line] = [[("✓ ", "green"), (workflow.name, "bold"), " is valid", (facts, "dim")]]
    actions = [
        (each.path, f"{each.type}, {_EFFECTS[each.side_effect]}", each.runs) for each in workflow.executes
    ]
    for title, rows in (("Inputs", _input_rows(workflow.inputs)), ("Executes", actions)):
        if rows:
            lines += [[], [(title, "bold")], *_table(rows)]
    return [*lines, [], [("Secrets: ", "bold"), ", ".join(workflow.secrets)]] if workflow.secrets else lines


def _input_rows(inputs: dict[str, JsonObject]) -> list[tuple[str, str, str]]:
    return [(name, words.type_of(schema), _about(schema)) for name, schema in inputs.items()]


def _about(schema: JsonObject) -> str:
    need = f"default {json.dumps(schema['default'], ensure_ascii=False)}" if "default" in schema else "required"
    return one_line(f"{need}. {schema['description']}" if "description" in schema else need)


def _table(rows: list[tuple[str, str, str]]) -> Iterator[output.Line]:
    """A script is shown whole, as this is where it gets read before it runs."""
    names, kinds = (min(_WIDEST, max((len(row[at]) for row in rows), default=0)) for at in (0, 1))
    for name, kind, text in rows:
        for line in text.rstrip().split("\n"):
            yield [f"  {name.ljust(names)}  ", (f"{kind.ljust(kinds)}  ", "dim"), line]
            name = kind = ""


@click.command("test", epilog=options.examples("graphx test", "graphx test fix.yaml", "graphx test workflows/"))
@click.argument("path", required=False)
@options.directory_option
@options.json_option
def test(path: str | None, directory: str, as_json: bool) -> int:
    """Run the cases in NAME.test.yaml against NAME.yaml, on the real engine, with nothing executed.

    PATH is a folder, a workflow or a file of cases. Exits with 1 if a case fails.
    """
    output.reserve_stdout()
    tested: dict[str, Tested] = {}
    for file in find_case_files(path, directory):
        loaded, cases = read_cases(file)
        tested[os.path.relpath(file)] = run_cases(loaded.workflow, cases, partial(_function, loaded.base))
    verdicts = [case.passed for each in tested.values() for case in each.cases]
    if as_json:
        output.print_json({"passed": all(verdicts), "files": tested})
    else:
        total: output.Line = [f"{sum(verdicts)} passed, {len(verdicts) - sum(verdicts)} failed"]
        output.show([*(line for file, each in tested.items() for line in _case_lines(file, each)), total])
    return exits.SUCCESS if all(verdicts) else exits.FAILURE


def _function(base: str, call: str) -> Json:
    """A machine's reducers and routers are part of its control, so they do run."""
    return resolve_function(call, base)


def _case_lines(file: str, tested: Tested) -> list[output.Line]:
    lines: list[output.Line] = [[(file, "bold")]]
    for case in tested.cases:
        lines.append([("  ✓ ", "green") if case.passed else ("  ✗ ", "red"), case.name])
        lines += [["      ", problem] for problem in case.problems]
        if case.path and not case.passed:
            lines.append([(f"      it ran: {', '.join(case.path)}", "dim")])
    return [*lines, *([("  not covered: ", "yellow"), branch] for branch in tested.unreached), []]


def _workflows_and_runs(context: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    runs = completing.runs(context, parameter, typed)
    workflows = completing.workflows(context, parameter, typed)
    return [each for each in workflows if not runs or each.type != "file"] + runs


@click.command(
    "graph",
    epilog=options.examples("graphx graph fix.yaml > fix.mmd", "graphx graph review", "graphx graph 3f9a"),
)
@click.argument("subject", metavar="WORKFLOW|RUN", shell_complete=_workflows_and_runs)
@options.directory_option
@options.json_option
def graph(subject: str, directory: str, as_json: bool) -> None:
    """Print a Mermaid flowchart of WORKFLOW, or of RUN with the state of each node.

    In a run, a loop or a map shows its round or item of most interest, and counts the others.
    """
    found = _workflow_or_run(subject, directory)
    if isinstance(found, Workflow):
        name, run, picture = found.name, None, workflow_picture(found.graph)
        text = flowchart(picture, name)
    else:
        client = options.open_client()
        snapshot = take_snapshot(client, found, everything=True)
        picture = run_picture(client.workflow(found).graph, snapshot.branches)
        name, run = snapshot.report.workflow, snapshot.report.run
        text = flowchart(picture, f"{name} · run {run} · {snapshot.report.status}")
    if as_json:
        output.print_json({"workflow": name, "run": run, "mermaid": text})
    else:
        output.write(text)
    if is_oversize(picture, text):
        output.note("To draw a chart this large, raise Mermaid's maxEdges and maxTextSize.")


def _workflow_or_run(subject: str, directory: str) -> Workflow | str:
    """A workflow, or else the id of a run."""
    try:
        return options.load(subject, directory).workflow
    except InvalidWorkflow as error:
        problem = error.problems[0]
        if problem.code != "unknown_workflow" or not re.fullmatch("[0-9a-fA-F]+", subject.strip()):
            raise
        try:
            return options.open_client().find(subject).run
        except GraphXError as missing:
            if missing.code != "unknown_run":
                raise
            raise GraphXError(
                "unknown_run",
                f"there is no run or workflow {subject!r}",
                f"`graphx runs` lists runs, or {problem.fix}",
            ) from None
