"""The `graphx` program. Every fault ends here, as a message and an exit code."""

import atexit
import contextlib
import gc
import os
import sys
from itertools import takewhile

# Start-up allocates much and frees little. At the default of 700, collecting takes a tenth of a short command.
_ALLOCATIONS_PER_COLLECTION = 100_000


def main() -> int:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    # If a standard descriptor is closed, the next file to be opened would get what is meant for it.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    codes: list[int] = []
    # Registered first, so it runs after every other exit handler.
    atexit.register(_leave, codes)
    codes.append(execute(sys.argv[1:]))
    return codes[0]


def _leave(codes: list[int]) -> None:
    """Skip the interpreter's teardown, which is slow, and aborts if an abandoned function is still printing."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()
    if codes:
        os._exit(codes[0])


def execute(arguments: list[str]) -> int:
    import click

    from graphx.interfaces.cli import exits, output
    from graphx.interfaces.cli.group import graphx
    from graphx.protocol.errors import GraphXError, InvalidWorkflow

    try:
        code = graphx.main(arguments, "graphx", standalone_mode=False)
        return code if isinstance(code, int) else exits.SUCCESS
    except SystemExit as stop:
        if not isinstance(stop.code, str):
            return stop.code or exits.SUCCESS
        error = exits.ProgramFault("system", stop.code)
    except output.ClosedPipe:
        return exits.CLOSED_PIPE
    except click.Abort, KeyboardInterrupt:
        error = GraphXError("interrupted", "interrupted")
    except click.exceptions.NoArgsIsHelpError as bare:
        output.note(bare.format_message())
        return exits.BAD_USAGE
    except click.ClickException as usage:
        context = usage.ctx if isinstance(usage, click.UsageError) else None
        hint = f"\nSee `{context.command_path} --help`." if context else ""
        error = GraphXError("usage", usage.format_message() + hint)
    except GraphXError as expected:
        error = expected
    except OSError as fault:
        error = exits.ProgramFault("system", str(fault))
    except Exception as bug:
        import traceback

        # Python's own code for this is 1, which would read as a failure outcome.
        output.note(traceback.format_exc())
        error = exits.ProgramFault("internal", repr(bug), "this is a bug in GraphX, so please report it")

    problems = {"problems": error.problems} if isinstance(error, InvalidWorkflow) else {}
    output.note(error.message if problems else f"graphx: {error.message}")
    if "--json" in takewhile(lambda each: each != "--", arguments):
        with contextlib.suppress(output.ClosedPipe, OSError):
            output.print_json({"error": error.failure, **problems})
    return exits.INTERRUPTED if error.code == "interrupted" else exits.code_of_error(error)
