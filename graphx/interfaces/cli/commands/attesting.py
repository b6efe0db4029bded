"""Commands that show a run's receipt, and judge a commit by one."""

import click

from graphx.interfaces.cli import exits, options, output
from graphx.protocol.errors import joined


@click.command(
    "receipt",
    epilog=options.examples(
        "graphx receipt 3f9a", "graphx receipt 3f9a --json", "graphx receipt 3f9a --signed > receipt.json"
    ),
)
@options.run_argument
@click.option("--signed", is_flag=True, help="Print the statement in a signed envelope, as JSON.")
@click.option("--keep", is_flag=True, help="Write the commit's git note again, signed if git has a key.")
@click.option("--push", is_flag=True, help="As --keep, and then put that note on the remote.")
@options.json_option
def receipt(run: str, signed: bool, keep: bool, push: bool, as_json: bool) -> None:
    """Print what checked RUN's work and who approved it, as Markdown.

    With --json it is an in-toto statement about the commit, which `graphx verify --receipt` takes.
    """
    client = options.open_client()
    if keep or push:
        kept = client.keep_receipt(run)
        output.note(
            kept.warning or f"Kept {'a signed' if kept.signed else 'an unsigned'} note on {kept.commit}."
        )
        if push and kept.commit:
            output.note(f"Pushed the note to {client.push_receipt(run, kept.commit)}.")
    if signed or as_json:
        output.print_json(client.signed_receipt(run) if signed else client.receipt(run))
    else:
        output.write(client.receipt(run).markdown())


@click.command(
    "verify",
    epilog=options.examples(
        "graphx verify HEAD", "graphx verify topic --receipt receipt.json --allowed-signers signers"
    ),
)
@click.argument("revision", metavar="REV", type=options.TEXT)
@click.option("--receipt", "file", type=click.Path(), metavar="FILE", help="Use this, not the commit's note.")
@click.option(
    "--allowed-signers",
    type=click.Path(),
    metavar="FILE",
    help="Also require a signature by one of these keys.",
)
@options.directory_option
@options.json_option
def verify(revision: str, file: str | None, allowed_signers: str | None, directory: str, as_json: bool) -> int:
    """Exit with 0 only if a verifier passed on exactly the files of commit REV, and no guard said no.

    It needs only git. Without --allowed-signers, anyone could have written the receipt.
    """
    found = options.open_client().verify(directory, revision, file, allowed_signers)
    if as_json:
        output.print_json(found)
    elif found:
        signature = f"Signed by {found.signer}." if found.signer else "No signature was checked."
        output.say(f"{found.commit[:12]} is verified: {found.reason}, in run {found.run}. {signature}")
    else:
        output.say(f"{found.commit[:12]} is not verified: {joined(found.reason, found.fix)}")
    return exits.SUCCESS if found else exits.FAILURE
