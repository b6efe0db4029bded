"""Draws the state diagrams in plan.md from the engine's transition tables."""

import re
from pathlib import Path

from graphx.core.engine import transitions

PLAN = Path(__file__).parents[1] / "plan.md"
TABLES = {"A run": transitions.RUN, "A node": transitions.NODE, "An attempt": transitions.ATTEMPT}


def diagram(title, table):
    moves = [f"    {source} --> {target}" for source, targets in table.items() for target in targets]
    lines = [
        "```mermaid",
        "stateDiagram-v2",
        "    direction LR",
        f"    [*] --> {next(iter(table))}",
        *moves,
        "```",
    ]
    return f"{title}:\n\n" + "\n".join(lines)


def redrawn(text):
    drawings = "\n\n".join(diagram(title, table) for title, table in TABLES.items())
    return re.sub(r"(?s)(?<=<!-- diagrams -->\n).*(?=<!-- end of diagrams -->)", drawings + "\n", text)


if __name__ == "__main__":
    PLAN.write_text(redrawn(PLAN.read_text()))
