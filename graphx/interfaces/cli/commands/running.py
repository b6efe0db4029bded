"""Commands that start, continue and stop runs."""

import click

from graphx.interfaces.arguments import branch_request, resumption
from graphx.interfaces.cli import completing, options, output
from graphx.interfaces.cli.following import detach_run, follow_run
from graphx.interfaces.cli.reports import print_report
from graphx.interfaces.showing import words
from graphx.interfaces.showing.text import one_line
from graphx.protocol.decisions import Cancel, Pause
from graphx.protocol.report import RerunPlan
from graphx.protocol.requests import Rerun, Start


@click.command(
    "run",
    epilog=options.examples(
        "graphx run review -i task='Add --verbose' --pr",
        "graphx run fix.yaml -i issue='Dates before 1970 crash the parser'",
        """graphx run sequential -i prompts='["Plan it", "Build it"]'""",
        "graphx run migrate --inputs packages.yaml -C ~/src/app --detach",
    ),
)
@options.workflow_argument
@options.input_option
@options.inputs_file_option
@options.directory_option
@click.option("--branch", metavar="NAME", help="Work in a worktree, and put a success on this new branch.")
@click.option("--base", metavar="REF", help="Start the branch here, not at HEAD.")
@click.option("--pr", is_flag=True, help="Work on a branch, then push it and open a pull request with gh.")
@click.option("--title", metavar="TEXT", help="For the commit and the pull request. Default: the first input.")
@click.option(
    "--request-id",
    type=options.TEXT,
    metavar="KEY",
    help="A repeat with this key follows the first run, and starts none.",
)
@options.detach_option
@options.json_option
def run(
    workflow: str,
    assignments: tuple[str, ...],
    inputs_file: str | None,
    directory: str,
    branch: str | None,
    base: str | None,
    pr: bool,
    title: str | None,
    request_id: str | None,
    detach: bool,
    as_json: bool,
) -> None:
    """Start WORKFLOW and follow it until it ends or needs a person.

    WORKFLOW is a file, or a name that `graphx list` shows. Ctrl-C cancels the run.

    Exits with 0 for a success outcome, 1 for a failure outcome, 2 for a bad workflow or input, 3 if the run
    failed without an outcome, 4 if it needs a person, and 5 if it was cancelled.
    """
    if request_id == "":
        # Most likely a variable that is not set, and every repeat would start a run.
        raise click.BadParameter("it is empty; give a key, or leave it out", param_hint="--request-id")
    loaded = options.load(workflow, directory)
    fields = loaded.workflow.graph.fields
    inputs = options.read_inputs(fields, assignments, inputs_file)
    client = options.open_client(warns=False)
    with options.naming_the_flags(fields, inputs):
        request = branch_request(branch, base, title, pr)
        started = client.start(loaded, Start(inputs, directory, request_id=request_id, branch=request))
    if is_repeat := not client.has_started(started):
        output.note(f"graphx: this request has already started run {started}")
    else:
        details = client.find(started)
        for remark in (*words.at_the_start(details), *(details.branch.remarks if details.branch else ())):
            output.note(f"graphx: {one_line(remark)}")
    if detach:
        detach_run(client, started, as_json)
    else:
        follow_run(client, started, as_json, is_repeat=is_repeat)


@click.command(
    "resume",
    epilog=options.examples("graphx resume 3f9a", "graphx resume 3f9a --tokens 2000000 --time 3h --detach"),
)
@options.run_argument
@click.option("--tokens", type=int, metavar="N", help="A new total for the token budget.")
@click.option("--usd", type=float, metavar="DOLLARS", help="A new total for the budget in dollars.")
@click.option("--time", metavar="DURATION", help="A new total for the time budget, such as 90m.")
@options.detach_option
@options.json_option
def resume(
    run: str, tokens: int | None, usd: float | None, time: str | None, detach: bool, as_json: bool
) -> None:
    """Go on with RUN and follow it until it ends or needs a person.

    A pause ends, blocked checks are tried again, and work that outlived its host is collected, not repeated. If
    the run has a live host, this only watches, and Ctrl-C leaves the run going. Otherwise Ctrl-C cancels it.

    The exit codes are those of `graphx run`.
    """
    client = options.open_client()
    run = client.decide(run, resumption(tokens, time, usd)).run
    if detach:
        detach_run(client, run, as_json)
    else:
        follow_run(client, run, as_json)


@click.command(
    "rerun",
    epilog=options.examples(
        "graphx rerun 3f9a",
        "graphx rerun 3f9a --from review --dry-run",
        "graphx rerun 3f9a --workflow fix.yaml",
    ),
)
@options.run_argument
@click.option(
    "--from",
    "start_from",
    multiple=True,
    metavar="PATH",
    shell_complete=completing.paths,
    help="Run this node again, and all that depends on it.",
)
@click.option("--workflow", metavar="FILE", help="Use this workflow, not the run's frozen copy.")
@options.input_option
@click.option("--repeat-external", is_flag=True, help="Repeat `external` nodes that RUN or its reruns began.")
@click.option("--branch", metavar="NAME", help="If RUN was on a branch, put the work on this one instead.")
@click.option("--title", metavar="TEXT", help="If RUN was on a branch, give its commit this title instead.")
@click.option("--dry-run", is_flag=True, help="Only show what would be kept and what would run.")
@options.detach_option
@options.json_option
def rerun(
    run: str,
    start_from: tuple[str, ...],
    workflow: str | None,
    assignments: tuple[str, ...],
    repeat_external: bool,
    branch: str | None,
    title: str | None,
    dry_run: bool,
    detach: bool,
    as_json: bool,
) -> None:
    """Start a new run from RUN, which has ended, and keep each result that still holds.

    A result holds if its node passed, its definition and inputs are unchanged, nothing that it depends on is
    redone, and the files still have its edit.

    If the files have changed from outside the run, reviews, read-only commands and commands that wrote ignored
    files read them again. A node that follows one of those is kept only if what it is given stays the same.

    The exit codes are those of `graphx run`.
    """
    client = options.open_client()
    old, edited = client.find(run).run, options.load(workflow, ".") if workflow else None
    fields = (edited.workflow if edited else client.workflow(old)).graph.fields
    request = Rerun(old, start_from, options.read_inputs(fields, assignments), repeat_external, branch, title)
    if dry_run:
        plan = client.plan_rerun(request, edited)
        if as_json:
            output.print_json(plan)
        else:
            output.show(_plan_lines(plan))
        return
    started = client.rerun(request, edited)
    if detach:
        detach_run(client, started, as_json)
    else:
        follow_run(client, started, as_json)


def _plan_lines(plan: RerunPlan) -> list[output.Line]:
    lines: list[output.Line] = [[("keep  ", "green"), path] for path in plan.kept]
    lines += [[("redo  ", "yellow"), path, (f"  {why}", "dim")] for path, why in plan.redone.items()]
    lines += [
        [],
        [f"{len(plan.kept)} kept, {len(plan.redone)} redone. Nodes that were not reached run if they apply."],
    ]
    if plan.kept and plan.refreshed:
        lines.append(["A kept node that follows one which reads the files again runs too if its keys change."])
    if plan.external:
        lines.append([(f"Repeating {', '.join(plan.external)} needs --repeat-external.", "bold yellow")])
    return lines


@click.command("pause", epilog=options.examples("graphx pause 3f9a", "graphx resume 3f9a"))
@options.run_argument
@options.json_option
def pause(run: str, as_json: bool) -> None:
    """Start nothing new in RUN until `graphx resume`.

    It returns at once. Work in flight finishes, and you can still approve and tell meanwhile.
    """
    client = options.open_client()
    found = client.find(client.decide(run, Pause()).run)
    if found.ended_at or found.cancelling:
        why = "has ended" if found.ended_at else "is being cancelled"
        output.note(f"There is nothing to pause, as the run {why}.")
    print_report(client, found.run, as_json)


@click.command("cancel", epilog=options.examples("graphx cancel 3f9a"))
@options.run_argument
@options.json_option
def cancel(run: str, as_json: bool) -> None:
    """Stop all of RUN's work, and wait until it has stopped.

    Files stay as they are. An ambiguous node still has to be resolved before the run ends.
    """
    output.reserve_stdout()
    client = options.open_client()
    run = client.decide(run, Cancel()).run
    client.follow(run)
    print_report(client, run, as_json)
