"""A receipt for people. All text from a run is in code spans, where it can link, mention and close nothing."""

import re
from collections.abc import Iterable, Iterator

from graphx.protocol.receipts import Agent, Check, Receipt
from graphx.protocol.spending import cost_in_words
from graphx.protocol.values import Usage

_LINES_PER_SECTION = 20
_SPAN_CHARACTERS = 160
_LIMITS = (
    "A receipt does not prove that the change is right, that the checks are any good or were left as they "
    "were, or that the machine which ran them was honest. Unless it is signed, anyone could have written it."
)
_SAID = {"passed": "passed", "failed": "**said no**", "overridden": "overridden", "error": "gave no verdict"}
_ANSWERED = {"passed": "approved", "failed": "**rejected**"}

# A path, what became of it, and details that may differ between the rounds or items of one node.
type _Entry = tuple[str, str, str]


def markdown(receipt: Receipt) -> str:
    said, commit = receipt.predicate, receipt.commit
    checks = sorted(said.checks, key=lambda each: (not each.objects, not each.exact))
    approvals = sorted(said.approvals, key=lambda each: not each.objects)
    overrides = ((each.path, f"by {_code(each.by or 'unknown')}", _note(each.note)) for each in said.overrides)
    skipped = ((each.path, f"({each.type})", _note(each.reason)) for each in said.skipped)
    sections = {
        "Checks": _folded(_check(each, commit) for each in checks),
        "Approvals": _folded(_check(each, commit) for each in approvals),
        "Overrides": _folded(overrides),
        "Skipped checks": _folded(skipped),
        f"Agents, {said.usage.total_tokens:,} tokens in all{_cost(said.usage)}": list(map(_agent, said.agents)),
    }
    objection = receipt.objection()
    verdict = "A verifier passed on exactly this commit's files, and no check that guards them said no."
    parts = [
        "## GraphX receipt",
        f"**Not verified:** {_code(objection, 4 * _SPAN_CHARACTERS)}" if objection else verdict,
        f"- Commit: {_code(commit) if commit else 'none'}\n"
        f"- Workflow: {_code(said.workflow.name)}, {_code(said.workflow.digest)}\n"
        f"- Run: {_code(said.run)}, {said.outcome}",
        *(f"### {title}\n\n{_listed(lines)}" for title, lines in sections.items() if lines),
        _LIMITS,
    ]
    return "\n\n".join(parts) + "\n"


def _check(check: Check, commit: str | None) -> _Entry:
    if check.is_unanswered:
        words = ["**not answered in time**"]
    elif check.type == "approval":
        words = [_ANSWERED.get(check.verdict, check.verdict)]
    else:
        words = [f"({check.type})", _SAID[check.verdict]]
    if check.by:
        words.append(f"by {_code(check.by)}")
    if commit and check.type != "gate" and check.verdict != "error":
        words.append("on these files" if check.exact else "on other files")
    return (
        check.path,
        " ".join(words),
        (f": {_code(check.command)}" if check.command else "") + _note(check.note),
    )


def _cost(usage: Usage) -> str:
    return f", {cost}" if (cost := cost_in_words(usage)) else ""


def _agent(agent: Agent) -> str:
    words = [_code(agent.provider or "unknown provider")]
    if agent.model:
        words.append(_code(agent.model) + ("" if agent.model_reported else " as asked for"))
    words.append(f"{agent.usage.total_tokens:,} tokens{_cost(agent.usage)}")
    if agent.attempts > 1:
        words.append(f"{agent.attempts:,} attempts")
    if agent.kept_from:
        words.append(f"kept from run {_code(agent.kept_from)}")
    return f"{_code(agent.node)}: {', '.join(words)}"


def _folded(entries: Iterable[_Entry]) -> list[str]:
    """One line for the rounds and items of a node that came out alike."""
    groups: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for path, what, details in entries:
        groups.setdefault((re.sub(r"\[\d+\]", "[*]", path), what), []).append((path, details))
    return list(_lines(groups))


def _lines(groups: dict[tuple[str, str], list[tuple[str, str]]]) -> Iterator[str]:
    for (node, what), members in groups.items():
        path, details = members[0]
        if len(members) == 1:
            yield f"{_code(path)} {what}{details}"
        else:
            varies = any(other != details for _, other in members)
            yield f"{_code(node)} {what}, {len(members):,} times{f', as in {_code(path)}' * varies}{details}"


def _listed(lines: list[str]) -> str:
    if (more := len(lines) - _LINES_PER_SECTION) > 0:
        lines = [*lines[:_LINES_PER_SECTION], f"and {more:,} more, which `graphx receipt --json` lists"]
    return "\n".join(f"- {line}" for line in lines)


def _note(text: str | None) -> str:
    return f" ({_code(text)})" if text else ""


def _code(text: str, most: int = _SPAN_CHARACTERS) -> str:
    line = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in " ".join(text.split()))
    line = line if len(line) <= most else f"{line[: most - 1]}…"
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    padding = " " * ("`" in line or not line)
    return f"{fence}{padding}{line}{padding}{fence}"
