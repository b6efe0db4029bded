"""A unified diff, for a terminal."""

from graphx.interfaces.cli.output import Line

_STYLES = {"+": "green", "-": "red", "@": "cyan", " ": "", "\\": "dim"}


def diff_lines(diff: str) -> list[Line]:
    lines: list[Line] = []
    in_hunk = False
    for line in diff.removesuffix("\n").split("\n"):
        in_hunk = line.startswith("@@") or (in_hunk and line[:1] in _STYLES)
        lines.append([(line.removesuffix("\r"), _STYLES[line[0]] if in_hunk else "bold")])
    return lines
