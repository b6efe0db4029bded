"""Times, counts and states, as people read them."""

import re
from collections.abc import Mapping
from datetime import datetime
from unicodedata import east_asian_width

from graphx.interfaces.showing.text import one_line
from graphx.protocol.branches import BranchReport
from graphx.protocol.report import RunDetails, RunSummary
from graphx.protocol.values import JsonObject

# A state is a node's status, or `unpassed` for one that succeeded and did not pass.
LOOKS = {
    "pending": ("○", "dim"),
    "queued": ("○", "cyan"),
    "running": ("●", "cyan"),
    "sleeping": ("◷", "cyan"),
    "waiting": ("?", "bold yellow"),
    "blocked": ("!", "bold yellow"),
    "ambiguous": ("!", "bold magenta"),
    "succeeded": ("✓", "green"),
    "unpassed": ("✗", "yellow"),
    "failed": ("✗", "red"),
    "skipped": ("-", "dim"),
    "cancelled": ("■", "yellow"),
}

_NAMED_FILES = 5


def seconds_of(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def duration(seconds: float) -> str:
    """At most six characters, up to a hundred days."""
    whole = int(seconds)
    if seconds < 9.95:
        return f"{max(seconds, 0):.1f}s"
    if whole < 60:
        return f"{max(whole, 10)}s"
    if whole < 3600:
        return f"{whole // 60}m{whole % 60:02}s"
    if whole < 86400:
        return f"{whole // 3600}h{whole // 60 % 60:02}m"
    return f"{whole // 86400}d{whole // 3600 % 24:02}h"


def elapsed(start: str | None, end: str | None, now: float) -> str:
    return duration((seconds_of(end) if end else now) - seconds_of(start)) if start else ""


def amount(count: int) -> str:
    """At most six characters, up to a trillion."""
    for size, unit in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if count >= size * 0.99995:
            return f"{count / size:.1f}{unit}"
    return str(count)


def cells(text: str) -> int:
    """How many columns it takes up."""
    return len(text) + (0 if text.isascii() else sum(east_asian_width(each) in "WF" for each in text))


def fitted(text: str, columns: int) -> str:
    """Padded to that width, or cut in the middle, as names and paths differ at their ends."""
    kept, short = len(text), text
    while cells(short) > columns and kept > 1:
        kept = min(kept, columns) - 1
        short = f"{text[: kept // 2]}…{text[kept // 2 - kept :]}"
    return short + " " * (columns - cells(short))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def action(text: str) -> str:
    """An agent's command, without the shell that it is wrapped in."""
    return re.sub(r"""^command: \S*sh -l?c (['"]?)(.*?)\1?$""", r"$ \2", text)


def standing(run: RunSummary) -> tuple[str, str]:
    """A run's status and its style. One that says `running` with no host is not."""
    if run.status == "running" and not run.host_alive:
        return "running, no host", LOOKS["blocked"][1]
    return run.status, f"bold {LOOKS[run.status][1]}"


def type_of(schema: JsonObject) -> str:
    kinds = schema.get("enum") or schema.get("type", "JSON")
    return kinds if isinstance(kinds, str) else "|".join(map(str, kinds))


def why_unpassed(kind: str, value: Mapping[str, object]) -> str:
    match kind:
        case "verifier":
            return "timed out" if value.get("timedOut") else f"exit code {value.get('exitCode')}"
        case "approval":
            return one_line(f"rejected: {value['note']}") if value.get("note") else "rejected"
        case _:
            return "did not pass"


def at_the_start(run: RunDetails) -> list[str]:
    """What the person who has just started a run is to be told."""
    news = [left_out(run.branch)] if run.branch and run.branch.left_out else []
    if run.large_files:
        news.append(
            f"snapshots will be slow and large with {', '.join(run.large_files)}; "
            "to leave a file out, name it in `.gitignore` or in the workflow's `workspace.ignore`"
        )
    return news


def left_out(branch: BranchReport) -> str:
    named = ", ".join(branch.left_out[:_NAMED_FILES]) + (" and more" if branch.left_out[_NAMED_FILES:] else "")
    return f"{branch.name} starts at {branch.base[:12]}, without your uncommitted work in {named}"
