"""Everything that the command line prints. Results go to stdout; progress, questions and errors to stderr."""

import contextlib
import functools
import json
import os
import select
import sys
import textwrap
from collections.abc import Iterable, Sequence

import msgspec
lazy from rich.console import Console
lazy from rich.text import Text

from graphx.interfaces.showing.text import harmless

# A line is pieces of text, each alone or with a rich style: ["run ", ("failed", "bold red")].
type Line = Sequence[str | tuple[str, str]]

STDERR = 2
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", " ": "", "\\": "dim"}
_stdout = 1


class ClosedPipe(Exception):
    """Whoever was reading has gone. Not an OSError, because click would turn that into exit code 1."""


def reserve_stdout() -> None:
    """From here on only this module reaches stdout. Whatever else is printed goes to stderr."""
    global _stdout
    if _stdout == 1:
        _stdout = os.dup(1)
        os.dup2(STDERR, 1)
        sys.stdout = sys.stderr


def is_terminal(descriptor: int | None = None) -> bool:
    return os.isatty(descriptor or _stdout)


def write(text: str, descriptor: int | None = None) -> None:
    """Exactly this text, at once. Nothing is buffered, so nothing can fail later."""
    data, descriptor = memoryview(text.encode(errors="surrogateescape")), descriptor or _stdout
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            # Another program that shares the pipe has made it non-blocking.
            select.select([], [descriptor], [])
        except BrokenPipeError:
            raise ClosedPipe from None


def print_json(document: object) -> None:
    """The one document of a `--json` command. It is ASCII, so it is harmless too."""
    write(json.dumps(msgspec.to_builtins(document), indent=2 if is_terminal() else None) + "\n")


def say(text: str) -> None:
    write(harmless(text) + "\n")


def note(text: str) -> None:
    """A remark on stderr. Losing it must not stop a run."""
    with contextlib.suppress(ClosedPipe, OSError):
        write(harmless(text) + "\n", STDERR)


def show(lines: Iterable[Line], descriptor: int | None = None, *, crop: bool = False) -> None:
    """Styled in a terminal, and plain anywhere else. No line is broken, so commands can be pasted."""
    if not is_terminal(descriptor):
        texts = ("".join(each if isinstance(each, str) else each[0] for each in line) for line in lines)
        write("".join(f"{harmless(text).rstrip()}\n" for text in texts), descriptor)
        return
    terminal = console()
    with terminal.capture() as captured:
        for line in lines:
            text = styled(line)
            if crop:
                text.truncate(terminal.width, overflow="ellipsis")
            terminal.print(text, soft_wrap=True)
    write(captured.get(), descriptor)


def wrapped(line: str, margin: int) -> list[str]:
    """Broken at the width of the terminal. For a file or a pipe, it stays whole."""
    if not is_terminal():
        return [line]
    return textwrap.wrap(line, max(20, console().width - margin), break_on_hyphens=False) or [""]


@functools.cache
def console() -> Console:
    return Console(file=sys.__stderr__, force_terminal=True, highlight=False)


def styled(line: Line) -> Text:
    pieces = (harmless(each) if isinstance(each, str) else (harmless(each[0]), each[1]) for each in line)
    return Text.assemble(*pieces, no_wrap=True, overflow="ellipsis")


def diff_lines(diff: str) -> list[Line]:
    lines: list[Line] = []
    in_hunk = False
    for line in diff.removesuffix("\n").split("\n"):
        in_hunk = line.startswith("@@") or (in_hunk and line[:1] in _DIFF_STYLES)
        lines.append([(line.removesuffix("\r"), _DIFF_STYLES[line[0]] if in_hunk else "bold")])
    return lines
