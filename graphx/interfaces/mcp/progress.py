"""The short view of a run that a controller gets on every turn, and the advice that goes with it."""

from graphx.application.client import Client
from graphx.interfaces.mcp.needs import add_attention
from graphx.interfaces.mcp.sizes import brief_failure, clip, fill, fill_mapping, size
from graphx.interfaces.showing.checks import folded_checks
from graphx.protocol.decisions import Decided
from graphx.protocol.limits import MCP_PROGRESS_BYTES
from graphx.protocol.report import ControllerWork, Report
from graphx.protocol.spending import cost_in_words
from graphx.protocol.statuses import RUN_ENDED, AttentionKind
from graphx.protocol.values import Json, JsonObject

_RESUME = "Tell the person. When the cause is mended, call graphx_resume."
_ADVICE: dict[AttentionKind, str] = {
    "approval": "Show the diff (graphx_status with path); pass `tree` to graphx_answer. The person decides.",
    "question": (
        "The person answers, never you. Call graphx_tell with `path`, and questionNumber as `question`: "
        "they get a form. Without forms, ask them and add their words as `text`."
    ),
    "paused": "The run is paused. Tell the person, and call graphx_resume only when they say so.",
    "ambiguous": "Show the person the diff (graphx_status); pass their choice and `attempt` to graphx_resolve.",
    "no_verdict": _RESUME,
    "stale_evidence": _RESUME,
    "stale_build": "Ask the person: build again as the message says, or keep the old build (graphx_resolve).",
    "branch": "Ask the person to switch back (then graphx_resume) or to accept this branch (graphx_resolve).",
    "workspace": _RESUME,
    "lease": "Another run holds the workspace and needs a person. Tell them.",
    "budget": "Ask the person for a larger budget, and pass it to graphx_resume.",
    "secrets": "The person resumes from a shell, or restarts you with it (Codex: `graphx setup --env NAME`).",
    "host": "graphx_next starts a host. If this came from it, none stays up: show the person hostLog.",
}
# What the keys of the lists and the counts under `more` can take.
_RESERVE = 190
_ACTIVE_BYTES = 200
_ASKED_AGAIN = (
    "The files changed, so that yes does not count and the approval is asked again. Show the new diff "
    "(graphx_status with path), then call graphx_answer with the new `tree`. The person decides."
)
_TOLD_BEFORE = (
    "Nothing was added, as the agent has been told already. To answer a new question, pass its number as "
    "`question`. Otherwise call graphx_next."
)
_REMARK_BYTES = 200
_CANCELLING = "The run is being cancelled, and ends as cancelled once this is settled. "
_WAITS = "Tell the person once what `waits` says. It goes on by itself, so call graphx_next."


def standing(client: Client, report: Report) -> JsonObject:
    """The advice, and what it rests on that the status does not say."""
    if report.status not in RUN_ENDED and client.find(report.run).cancelling:
        return {"cancelling": True, "next": _CANCELLING * bool(report.attention) + _advice(report)}
    return {"next": _advice(report)}


def _waits(report: Report) -> dict[str, str]:
    """Nodes that are held up by something other than a person, such as a usage limit."""
    running = ((path, node.reason) for path, node in report.nodes.items() if node.status == "running")
    return {path: clip(reason, _REMARK_BYTES) for path, reason in running if reason}


def _advice(report: Report) -> str:
    if report.status in RUN_ENDED:
        return "The run has ended. Tell the person how; graphx_status has the details."
    if report.attention:
        return _ADVICE[report.attention[0].kind]
    return _WAITS if _waits(report) else "Call graphx_next."


def progress(
    client: Client, run: str, work: ControllerWork | None = None, lead: JsonObject | None = None
) -> JsonObject:
    """Filled in order of importance until the room is used up. `lead` is what the call itself has to say."""
    report = client.report(run, brief=True)
    view: JsonObject = {
        "run": report.run,
        "status": report.status,
        "outcome": report.outcome,
        "progress": report.progress,
        "tokens": report.usage.total_tokens,
        **({"cost": cost} if (cost := cost_in_words(report.usage)) else {}),
        **({"budget": clip(" ".join(said), 500)} if (said := report.budget and report.budget.remarks) else {}),
        "attention": [],
        "tasks": [],
        **standing(client, report),
        **(lead or {}),
    }
    if work and (work.tickets or work.threads):
        view["next"] = _controller_advice(report, work)
        view["tasks"] = [
            {"ticket": each.ticket, "title": clip(each.title, 300), "prompt": each.prompt}
            for each in work.tickets
        ]
        if work.more_tickets:
            view["more"] = {"tasks": work.more_tickets}

    def room() -> int:
        return MCP_PROGRESS_BYTES - _RESERVE - size(view)

    if work and work.threads:
        threads = sorted(work.threads.items(), key=lambda each: not each[1])
        entries: list[Json] = [{"threadId": thread, "submitted": done} for thread, done in threads]
        fill(view, "threads", entries, room() // 2 if report.attention else room())
    if report.attention:
        add_attention(view, client, report.run, report.attention, room())
    if any(each.kind == "host" for each in report.attention):
        view["hostLog"] = clip(client.last_host_line(report.run), room())
    if report.error:
        view["error"] = brief_failure(report.error, room() // 2)
    if (branch := report.branch) and branch.commit:
        view["branch"] = {"name": clip(branch.name, 200), "commit": branch.commit, "url": branch.url}
        view["branch"] |= {"remarks": branch.remarks} if branch.remarks else {}
    if report.artifacts:
        view["artifacts"] = clip(report.artifacts, room() // 2)
    if report.worktrees:
        fill(view, "worktrees", list(report.worktrees.values()), room() // 2)
    if report.checks:
        add_checks(view, report, room() // 2)
    if report.unheard and report.status in RUN_ENDED:
        add_unheard(view, report, room() // 2)
    if report.put_aside:
        fill(view, "putAside", [each.command for each in report.put_aside], room() // 2)
    if report.output is not None:
        view |= {"output": report.output} if size(report.output) <= room() else {"omitted": ["output"]}
    if waits := _waits(report):
        fill_mapping(view, "waits", waits, room() // 2)
    running = [path for path, node in report.nodes.items() if node.status == "running" and node.attempts]
    active = [path for path in running if path not in waits]
    if active:
        fill(view, "active", list(active), min(room(), _ACTIVE_BYTES))
    return view


def progress_after(client: Client, decided: Decided) -> JsonObject:
    """It has `approved` only for an answer that counts."""
    lead: JsonObject = {} if decided.approved is None else {"approved": decided.approved}
    if decided.told:
        lead["told"] = decided.told
    if decided.told == "repeat":
        lead["next"] = _TOLD_BEFORE
    if decided.asked_again:
        lead["next"] = _ASKED_AGAIN
    if decided.undecided:
        how = "show the person its diff, and pass their choice to graphx_resolve with that as `attempt`."
        lead["next"] = decided.undecided.explain(how)
    return progress(client, decided.run, lead=lead)


def add_checks(result: JsonObject, report: Report, room: int) -> None:
    remarks = {path: clip(remark, _REMARK_BYTES) for path, remark in folded_checks(report).items()}
    fill_mapping(result, "checks", remarks, room)


def add_unheard(result: JsonObject, report: Report, room: int) -> None:
    starts = {path: [clip(text, 80) for text in texts] for path, texts in report.unheard.items()}
    fill_mapping(result, "unheard", starts, room)


def _controller_advice(report: Report, work: ControllerWork) -> str:
    steps = ["Create each task with create_thread, never as a sub-agent."] if work.tickets else []
    if work.more_tickets:
        steps.append("Then call graphx_next for more.")
    elif report.attention:
        steps.append(_advice(report))
    else:
        steps.append("Wait with wait_threads. Pass the ids of threads that ended to graphx_next as `ended`.")
    return " ".join(steps)
