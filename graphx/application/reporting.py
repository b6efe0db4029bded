"""Reports on runs. Nothing here changes anything."""

import os
from shlex import quote

from graphx.application.committer import standing
from graphx.application.lookup import find_run
from graphx.application.memory import building
from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.core.engine.records import Instance, Need, Run
from graphx.protocol.errors import GraphXError
from graphx.protocol.report import Attention, NodeReport, Report, RunSummary
from graphx.protocol.statuses import NODE_ENDED, RUN_ENDED


@building()
def report(services: Services, reference: str, *, brief: bool = False, page: range | None = None) -> Report:
    """The full report. A `brief` one lists only the nodes that are under way or need a person, or a `page`."""
    with services.store.read() as reader:
        run = find_run(reader, reference)
        instances = reader.current_instances(run.id) if brief else reader.instances(run.id)
        attention = attention_of(services, reader, run, instances)
        progress = reader.progress(run.id)
        listed = [each for each in instances if not brief or each.need or not each.ended]
        if page is not None:
            listed = reader.page_of_instances(run.id, page)
    sites = {
        each.path: each.memo.site.place.root for each in instances if each.memo.site and run.status in RUN_ENDED
    }
    summary = _summary(services, run)
    return Report(
        *(getattr(summary, name) for name in summary.__struct_fields__),
        output=run.output,
        error=run.error,
        attention=tuple(attention),
        progress=progress,
        worktrees={path: root for path, root in sites.items() if os.path.isdir(root)},
        nodes={each.path: node_report(each) for each in listed},
    )


def recent_runs(
    services: Services, workspace: str | None, limit: int, before: str | None = None
) -> list[RunSummary]:
    with services.store.read() as reader:
        return [_summary(services, run) for run in reader.runs(workspace, limit, before)]


def latest_run(services: Services, directory: str) -> str:
    workspace = services.workspaces.locate(directory)
    if runs := recent_runs(services, workspace, 1):
        return runs[0].run
    raise GraphXError(
        "unknown_run", f"there has been no run in {workspace}; `graphx runs` lists those of all workspaces"
    )


def _summary(services: Services, run: Run) -> RunSummary:
    pid = None if run.status in RUN_ENDED else services.hosts.pid(run.id)
    root = run.memo.site.place.root
    return RunSummary(
        run.id,
        run.workflow,
        run.status,
        run.outcome,
        pid is not None,
        pid,
        root,
        run.usage,
        run.created_at,
        run.ended_at,
    )


def node_report(instance: Instance) -> NodeReport:
    asked_again = instance.need is not None and instance.status in NODE_ENDED
    return NodeReport(
        instance.kind,
        "waiting" if asked_again else instance.status,
        instance.passed,
        instance.attempts,
        instance.value,
        instance.error,
        instance.thread_id,
        instance.reason,
        instance.started_at,
        instance.ended_at,
    )


def attention_of(services: Services, reader: Reader, run: Run, instances: list[Instance]) -> list[Attention]:
    if run.status in RUN_ENDED:
        return []
    needs = [(each.path, each.need) for each in instances if each.need]
    current = [
        (path, need) for path, need in needs if need.kind != "lease" or _still_stuck(services, reader, need)
    ]
    attention = [
        Attention(need.kind, path, need.message, _commands(reader, run, path, need)) for path, need in current
    ]
    if run.need:
        attention.append(Attention(run.need.kind, None, run.need.message, _commands(reader, run, "", run.need)))
    could_go_on = not run.idle or len(current) < len(needs)
    if could_go_on and services.hosts.pid(run.id) is None:
        if run.memo.embedded and not run.memo.cancelling:
            message = f'Only the program that built this run can host it: graphx.resume("{run.id}", workflow)'
            attention.append(Attention("host", None, message, (f"graphx cancel {run.id}",)))
        else:
            message = "No host is running. Nothing is lost: a new host collects what was started."
            attention.append(Attention("host", None, message, (f"graphx resume {run.id}",)))
    return attention


def _still_stuck(services: Services, reader: Reader, need: Need) -> bool:
    """A waiter that has no host does not hear when the way is clear."""
    holds = any((lease.run, lease.path) == (need.run, need.path) for lease in reader.leases())
    return holds and standing(services, reader, need.run or "") != "working"


def _commands(reader: Reader, run: Run, path: str, need: Need) -> tuple[str, ...]:
    node, resume = f"{run.id} {quote(path)}", f"graphx resume {run.id}"
    match need.kind:
        case "approval":
            return f"graphx approve {node}", f"graphx reject {node}", f"graphx diff {node}"
        case "ambiguous":
            resolutions = (
                f"graphx resolve {node} {action}" for action in ("restore", "retry", "accept", "fail")
            )
            return f"graphx diff {node}", *resolutions
        case "no_verdict":
            return resume, f"graphx resolve {node} accept", f"graphx cancel {run.id}"
        case "stale_evidence":
            return resume, f"graphx cancel {run.id}"
        case "budget":
            memo, tokens = run.memo, run.usage.total_tokens
            if memo.token_budget is not None and tokens >= memo.token_budget:
                resume += f" --tokens {2 * tokens + 1}"
            if memo.time_budget is not None and memo.time_spent >= memo.time_budget:
                resume += f" --time {2 * int(memo.time_spent) + 60}s"
            return (resume,)
        case "lease":
            holder = find_run(reader, need.run or "")
            stuck = [
                each for each in reader.current_instances(holder.id) if each.status in ("ambiguous", "blocked")
            ]
            first = [
                line for each in stuck if each.need for line in _commands(reader, holder, each.path, each.need)
            ]
            return *(first or [f"graphx resume {holder.id}"]), resume
        case "secrets" | "host":
            return (resume,)
