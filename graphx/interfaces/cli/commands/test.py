import os
from functools import partial

import click

from graphx.adapters.files.cases import find_case_files, read_cases
from graphx.application.testing import Tested, run_cases
from graphx.interfaces.cli import exits, options, output
from graphx.protocol.values import Json


@click.command("test", epilog=options.examples("graphx test", "graphx test fix.yaml", "graphx test workflows/"))
@click.argument("path", required=False)
@options.directory_option
@options.json_option
def command(path: str | None, directory: str, as_json: bool) -> int:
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
        output.show([*(line for file, each in tested.items() for line in _lines(file, each)), total])
    return exits.SUCCESS if all(verdicts) else exits.FAILURE


def _function(base: str, call: str) -> Json:
    """A machine's reducers and routers are part of its control, so they do run."""
    from graphx.wiring import resolve_function

    return resolve_function(call, base)


def _lines(file: str, tested: Tested) -> list[output.Line]:
    lines: list[output.Line] = [[(file, "bold")]]
    for case in tested.cases:
        lines.append([("  ✓ ", "green") if case.passed else ("  ✗ ", "red"), case.name])
        lines += [["      ", problem] for problem in case.problems]
        if case.path and not case.passed:
            lines.append([(f"      it ran: {', '.join(case.path)}", "dim")])
    return [*lines, *([("  not covered: ", "yellow"), branch] for branch in tested.unreached), []]
