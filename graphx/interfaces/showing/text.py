"""Agents' and programs' text, made safe to show."""

import re

# Controls other than tab and newline, marks that reorder text, and bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


def harmless(text: str) -> str:
    """Text that cannot control a terminal, with nothing hidden: an escape reads as `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


def readable(text: str) -> str:
    """A program's output, harmless and without its colours and carriage returns."""
    return harmless(_COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def one_line(text: str, most: int = 300) -> str:
    line = " ".join(readable(text[: 4 * most]).split())
    return line if len(line) <= most else f"{line[: most - 1]}…"
