"""Commands for a person's decisions."""

import codecs
import json
import sys
from shlex import quote
from typing import get_args

import click

from graphx.interfaces.cli import completing, exits, options, output
from graphx.interfaces.cli.reports import print_report
from graphx.protocol.decisions import Answer, Resolve, Tell
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import TELL_BYTES
from graphx.protocol.undo import Undone
from graphx.protocol.values import Resolution
lazy from graphx.adapters.files.documents import plain_text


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


class _TakingText(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            hint = "If that is the TEXT, put it last, with -- before it."
            raise click.UsageError(f"{error.format_message()}\n{hint}", ctx) from None


def _piped_text() -> str:
    """What is too long or is no text stays so, for the client to refuse."""
    # Over the limit even in UTF-32 with two characters for each line end.
    given = sys.stdin.buffer.read(8 * TELL_BYTES + 32) if sys.stdin else b""
    # Without a byte-order mark, a NUL would pass for a sign of UTF-16.
    is_wide = given.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    try:
        text = given.decode(json.detect_encoding(given) if is_wide else "utf-8")
    except UnicodeDecodeError:
        text = given.decode(errors="surrogateescape")
    return plain_text(text).removesuffix("\n")


@click.command(
    "tell",
    cls=_TakingText,
    epilog=options.examples(
        "graphx tell 3f9a implement --question 1 'Use Postgres'",
        "graphx tell 3f9a 'work[2]/implement' 'Leave the public API as it is'",
        "graphx tell 3f9a implement - < notes.md",
    ),
)
@options.run_argument
@options.path_argument
@click.argument("text", type=options.TEXT, shell_complete=completing.choices)
@click.option(
    "--question",
    type=click.IntRange(1),
    metavar="N",
    help="The question that you saw. TEXT then answers no other, and is never guidance.",
)
@options.json_option
def tell(run: str, path: str, text: str, question: int | None, as_json: bool) -> None:
    """Say TEXT to the agent at PATH, and let the run go on detached.

    If the agent waits with a question, TEXT is the answer. Otherwise it is guidance, which the agent gets once:
    in its running turn where the provider allows, else as the next.

    TEXT is at most 64 KiB, and - reads it from stdin. Put -- before a TEXT that starts with a dash.
    """
    if text == "-":
        text = _piped_text()
    client = options.open_client()
    decided = client.carry_out(run, Tell(path, text, question))
    remarks = {
        "answer": f"That answers the question of {path}.",
        "guidance": f"That is guidance for {path}, which had no question open.",
        "repeat": f"Nothing was done, as {path} has had that answer.",
    }
    output.note(remarks[decided.told or "repeat"])
    print_report(client, decided.run, as_json)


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


@click.command(
    "undo",
    epilog=options.examples(
        "graphx undo 3f9a", "graphx undo 3f9a 'fix[2]' --dry-run", "graphx undo 3f9a --redo"
    ),
)
@options.run_argument
@click.argument("path", required=False, type=options.TEXT, shell_complete=completing.paths)
@click.option("--redo", is_flag=True, help="Take back the undo of RUN or PATH.")
@click.option("--dry-run", is_flag=True, help="Only say what would change.")
@options.json_option
def undo(run: str, path: str | None, redo: bool, dry_run: bool, as_json: bool) -> int:
    """Take back what RUN, or its node PATH, changed, and keep what others have changed.

    On a conflict it changes nothing, names the files and exits with 1. Commits and the effects of `external`
    nodes stay, and are listed. For a run on a branch, the branch goes back to its base. It is safe to repeat.
    """
    undone = options.open_client().undo(run, path, redo=redo, dry_run=dry_run)
    if as_json:
        output.print_json(undone)
    else:
        _describe_undo(undone, redo)
    return exits.FAILURE if undone.conflicts else exits.SUCCESS


def _describe_undo(undone: Undone, redo: bool) -> None:
    def section(title: str, lines: tuple[str, ...]) -> None:
        for line in (title, *(f"  {each}" for each in lines)) if lines else ():
            output.say(line)

    if undone.conflicts:
        section("Nothing was changed, because later changes conflict in:", undone.conflicts)
        return output.say("Take those changes out, or undo the later nodes or runs first, and try again.")
    verb = ("Would put" if undone.dry_run else "Put") if redo else ("Would take" if undone.dry_run else "Took")
    section(f"{verb} back the changes to:", undone.files)
    if move := undone.branch:
        verb = "Would move" if undone.dry_run else "Moved"
        output.say(f"{verb} the branch {move.name} from {move.before[:12]} to {move.after[:12]}.")
    elif not undone.files:
        output.say("There is nothing to change.")
    section("These external steps cannot be taken back:", undone.external)
    section("These commits stay, and HEAD and the index are as they were:", undone.commits)
    section("Ignored files stay as they are, such as:", undone.ignored)
    aside = tuple(f"{', '.join(each.files)}: {each.command}" for each in undone.put_aside)
    section("The run put these files aside, and they can be brought back:", aside)
    for note in undone.notes:
        output.say(note)
    if undone.reverse:
        output.say(f"To take this back: {undone.reverse}")
    return None
