"""The short view of a run that a controller gets on every turn, and the advice that goes with it."""

from msgspec.structs import replace

from graphx.application.client import Client
from graphx.interfaces.mcp.sizes import brief_failure, clip, fill, fill_mapping, size
from graphx.interfaces.showing.checks import folded_checks
from graphx.protocol.decisions import Decided
from graphx.protocol.limits import MCP_PROGRESS_BYTES
from graphx.protocol.report import Attention, ControllerWork, Report
from graphx.protocol.statuses import RUN_ENDED, AttentionKind
from graphx.protocol.values import Json, JsonObject

_RESUME = "Tell the person. When the cause is mended, call graphx_resume."
_ADVICE: dict[AttentionKind, str] = {
    "approval": "Show the diff (graphx_status with path); pass `tree` to graphx_answer. The person decides.",
    "ambiguous": "Show the person the diff (graphx_status); pass their choice and `attempt` to graphx_resolve.",
    "no_verdict": _RESUME,
    "stale_evidence": _RESUME,
    "stale_build": "Ask the person: build again as the message says, or keep the old build (graphx_resolve).",
    "branch": "Ask the person to switch back (then graphx_resume) or to accept this branch (graphx_resolve).",
    "workspace": _RESUME,
    "lease": "Another run holds the workspace and needs a person. Tell them.",
    "budget": "Ask the person for a larger budget, and pass it to graphx_resume.",
    "secrets": "Tell the person to resume from a shell, or to run `graphx setup --env NAME` and restart Codex.",
    "host": "graphx_next starts a host. If this came from it, none stays up: show the person hostLog.",
}
# What the keys of the lists and the counts under `more` can take.
_RESERVE = 190
_ACTIVE_BYTES = 200
_ASKED_AGAIN = (
    "The files changed, so that yes does not count and the approval is asked again. Show the new diff "
    "(graphx_status with path), then call graphx_answer with the new `tree`. The person decides."
)
_REMARK_BYTES = 200


def advice(report: Report) -> str:
    if report.status in RUN_ENDED:
        return "The run has ended. Tell the person how; graphx_status has the details."
    return _ADVICE[report.attention[0].kind] if report.attention else "Call graphx_next."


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
        "attention": [],
        "tasks": [],
        "next": advice(report),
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
        fill(view, "attention", [brief_attention(each, room()) for each in report.attention], room())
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
    if report.put_aside:
        fill(view, "putAside", [each.command for each in report.put_aside], room() // 2)
    if report.output is not None:
        view |= {"output": report.output} if size(report.output) <= room() else {"omitted": ["output"]}
    active = [path for path, node in report.nodes.items() if node.status == "running" and node.attempts]
    if active:
        fill(view, "active", list(active), min(room(), _ACTIVE_BYTES))
    return view


def progress_after(client: Client, decided: Decided) -> JsonObject:
    """It has `approved` only for an answer that counts."""
    lead: JsonObject = {} if decided.approved is None else {"approved": decided.approved}
    if decided.asked_again:
        lead["next"] = _ASKED_AGAIN
    if decided.undecided:
        how = "show the person its diff, and pass their choice to graphx_resolve with that as `attempt`."
        lead["next"] = decided.undecided.explain(how)
    return progress(client, decided.run, lead=lead)


def add_checks(result: JsonObject, report: Report, room: int) -> None:
    remarks = {path: clip(remark, _REMARK_BYTES) for path, remark in folded_checks(report).items()}
    fill_mapping(result, "checks", remarks, room)


def _controller_advice(report: Report, work: ControllerWork) -> str:
    steps = ["Create each task with create_thread, never as a sub-agent."] if work.tickets else []
    if work.more_tickets:
        steps.append("Then call graphx_next for more.")
    elif report.attention:
        steps.append(advice(report))
    else:
        steps.append("Wait with wait_threads. Pass the ids of threads that ended to graphx_next as `ended`.")
    return " ".join(steps)


def brief_attention(attention: Attention, room: int) -> Attention:
    """The path and the commands are never cut, because they would no longer work."""
    bare = replace(attention, message="")
    if size(bare) > room - 80:
        bare = replace(bare, commands=())
    message = clip(attention.message, max(10, min(room // 3, room - size(bare) - 2)))
    return replace(bare, message=message)
