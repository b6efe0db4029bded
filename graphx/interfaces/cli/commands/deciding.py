"""Commands for a person's decisions."""

from shlex import quote
from typing import get_args

import click

from graphx.interfaces.cli import options, output
from graphx.interfaces.cli.reports import print_report
from graphx.protocol.decisions import Answer, Resolve
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Resolution


def _answer_command(name: str, description: str, epilog: str) -> click.Command:
    @click.command(name, help=description, epilog=epilog)
    @options.run_argument
    @options.path_argument
    @click.option(
        "--tree", type=options.TEXT, metavar="TREE", help="The files that you saw. Refused for any others."
    )
    @click.option("--note", type=options.TEXT, default="", help="A remark, which later nodes can read.")
    @options.input_option
    @options.inputs_file_option
    @options.json_option
    def answer(
        run: str,
        path: str,
        tree: str | None,
        note: str,
        assignments: tuple[str, ...],
        inputs_file: str | None,
        as_json: bool,
    ) -> None:
        client = options.open_client()
        fields, approves = client.definition(run, path).output or (), name == "approve"
        values = options.read_inputs(fields, assignments, inputs_file)
        with options.naming_the_flags(client.fields_to_ask(run, path) if approves else (), values):
            decided = client.carry_out(run, Answer(path, approves, note, values, tree))
        if decided.asked_again:
            output.note(f"The files are no longer the ones that were shown, so {path} is asked again.")
        print_report(client, decided.run, as_json)

    return answer


approve = _answer_command(
    "approve",
    "Say yes to the approval at PATH, and let the run go on detached.\n\n"
    "-i gives the fields that it asks for. If the files have changed since it asked, it is asked again.",
    options.examples(
        "graphx approve 3f9a ship --tree e2b6fa853294",
        "graphx approve 3f9a 'fix[2]/check' --note 'Looks right' -i tag=v2",
    ),
)


reject = _answer_command(
    "reject",
    "Say no to the approval at PATH, and let the run go on detached.\n\nIts fields may be left out.",
    options.examples("graphx reject 3f9a ship --note 'The migration has no rollback'"),
)


@click.command(
    "resolve",
    epilog=options.examples(
        "graphx diff 3f9a implement",
        "graphx resolve 3f9a implement restore --attempt 3f9a41c07be2-4",
        """graphx resolve 3f9a deploy accept --output '{"url": "https://example.com"}'""",
    ),
)
@options.run_argument
@options.path_argument
@click.argument("action", type=click.Choice(get_args(Resolution.__value__)))
@click.option(
    "--attempt", type=options.TEXT, metavar="ID", help="The attempt that you saw. Refused for any other."
)
@click.option(
    "--output", "given", type=options.TEXT, metavar="JSON", help="With accept: the node's output fields."
)
@options.json_option
def resolve(
    run: str, path: str, action: Resolution, attempt: str | None, given: str | None, as_json: bool
) -> None:
    """Decide what becomes of the ambiguous or blocked node at PATH, and let the run go on detached.

    \b
    accept   take the files as they are, and count the node as done
    retry    run the node again on the files as they are
    restore  go back to the files from before the node, and run it again
    fail     fail the node

    A decision is about one attempt. To take the same one again for an `external` node, name the new attempt.
    """
    fields = None if given is None else options.read_object(given, "--output")
    client = options.open_client()
    decided = client.carry_out(run, Resolve(path, action, fields, attempt))
    if decided.refusal:
        raise GraphXError("not_resolved", decided.refusal)
    if undecided := decided.undecided:
        again = f"graphx resolve {decided.run} {quote(path)} {action} --attempt {undecided.attempt}"
        output.note(undecided.explain(f"run: {again}"))
    print_report(client, decided.run, as_json)


@click.command(
    "recover", epilog=options.examples("graphx recover 3f9a work", "graphx recover 3f9a implement --attempt 2")
)
@options.run_argument
@options.path_argument
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="Which attempt's files (the latest's).")
@options.json_option
def recover(run: str, path: str, attempt: int | None, as_json: bool) -> None:
    """Bring back the files that RUN put aside at the node PATH.

    `graphx status RUN` lists them. Nothing is overwritten: a file that cannot be merged with what is there
    now is put beside it.
    """
    recovered = options.open_client().recover(run, path, attempt)
    if as_json:
        output.print_json(recovered)
        return
    output.say(f"Brought back to {recovered.workspace}:")
    for file in recovered.files:
        output.say(f"  {file}")
    for file, name in recovered.beside.items():
        output.say(f"  {file} as {name}, because it clashes with what is there now")
