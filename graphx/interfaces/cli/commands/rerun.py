import click

from graphx.application.following import read_run
from graphx.application.rerunning import Rerun, RerunPlan, plan_rerun, start_rerun
from graphx.interfaces.cli import completing, options, output
from graphx.interfaces.cli.following import detach_run, follow_run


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
@click.option("--dry-run", is_flag=True, help="Only show what would be kept and what would run.")
@options.detach_option
@options.json_option
def command(
    run: str,
    start_from: tuple[str, ...],
    workflow: str | None,
    assignments: tuple[str, ...],
    repeat_external: bool,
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
    services = options.open_services()
    old, loaded = read_run(services, run), options.load(workflow, ".") if workflow else None
    with services.store.read() as reader:
        fields = (loaded.workflow if loaded else reader.workflow(old.digest)).graph.fields
    inputs = options.read_inputs(fields, assignments)
    edited = loaded and (loaded.workflow, loaded.base, loaded.source)
    rerun = Rerun(old.id, start_from, edited, inputs, repeat_external)
    if dry_run:
        plan = plan_rerun(services, rerun)
        if as_json:
            output.print_json(plan)
        else:
            output.show(_lines(plan))
        return
    started = start_rerun(services, rerun)
    if detach:
        detach_run(services, started.run, as_json)
    else:
        follow_run(services, started.run, as_json, started.committer)


def _lines(plan: RerunPlan) -> list[output.Line]:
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
