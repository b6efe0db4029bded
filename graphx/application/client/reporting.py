"""Reports on runs. Nothing here changes anything."""

import os
import re
import time
from collections.abc import Collection
from shlex import quote

from msgspec.structs import astuple, replace

from graphx.application import artifacts, branching
from graphx.application.client import spending
from graphx.application.client.base import Verbs
from graphx.application.client.following import can_detach
from graphx.application.client.outlining import Outliner, node_report, still_true
from graphx.application.client.upkeep import put_aside
from graphx.application.lookup import find_run, standing
from graphx.application.services import Services
from graphx.application.store import Reader
from graphx.application.worktrees import worktrees_of
from graphx.core.engine.approvals import shown_tree
from graphx.core.engine.changes import timestamp
from graphx.core.engine.choices import to_ask
from graphx.core.engine.notes import AttentionRequest
from graphx.core.engine.records import Instance, Run
from graphx.core.expressions.evaluate import as_text
from graphx.core.ir import Field, Workflow, node_at
from graphx.core.kinds.agent import AgentState, unheard
from graphx.core.kinds.deciding import ApprovalState
from graphx.protocol.errors import GraphXError
from graphx.protocol.events import Event
from graphx.protocol.evidence import Evidence
from graphx.protocol.limits import CHOICE_CHARACTERS, OUTLINE_REMARKS, OUTLINE_SCOPES
from graphx.protocol.masks import MASK
from graphx.protocol.report import Attention, NodeOutline, Outline, Report, RunDetails, RunSummary
from graphx.protocol.statuses import RUN_ENDED
from graphx.protocol.talk import Question
from graphx.protocol.values import JsonObject
from graphx.protocol.workspace import describe_paths

_ON_TIMEOUT = {
    "reject": "it counts as rejected",
    "fail": "it fails",
    "continue": "the agent goes on alone",
}
# For how many choices an approval has a command each.
_COMMANDS_FOR_CHOICES = 10


class Reporting(Verbs):
    def find(self, reference: str) -> RunDetails:
        with self._services.store.read() as reader:
            run = find_run(reader, reference)
            last_event, state = reader.last_event(run.id), run.state
        return RunDetails(
            *astuple(summary_of(self._services, run)),
            digest=run.digest,
            directory=state.directory(),
            branch=branching.report_on(run),
            output=run.output,
            error=run.error,
            idle=run.idle,
            needs=run.attention and run.attention.kind,
            cancelling=state.cancelling,
            embedded=state.embedded,
            can_detach=can_detach(run),
            own_models=state.own_models,
            last_event=last_event,
            large_files=state.large_files,
        )

    def workflow(self, reference: str) -> Workflow:
        """The run's frozen copy."""
        with self._services.store.read() as reader:
            return reader.workflow(find_run(reader, reference).digest)

    def attention(self, reference: str) -> list[Attention]:
        """What the run needs from a person. It reads only the nodes that are open."""
        with self._services.store.read() as reader:
            run = find_run(reader, reference)
            return attention_of(self._services, reader, run, reader.current_instances(run.id))

    def evidence(self, reference: str, paths: Collection[str] | None = None) -> list[Evidence]:
        """What each check said, oldest first."""
        with self._services.store.read() as reader:
            run = find_run(reader, reference).id
            return reader.evidence(run) if paths is None else reader.evidence_at(run, [*paths])

    def decisions(self, reference: str) -> list[Event]:
        """What people and controllers decided, and what timed out, oldest first."""
        with self._services.store.read() as reader:
            return reader.events_of_kind(find_run(reader, reference).id, "decision.")

    def inputs(self, reference: str) -> JsonObject:
        with self._services.store.read() as reader:
            run = reader.run(find_run(reader, reference).id, inputs=True)
        assert run
        return run.inputs

    def silences(self, reference: str) -> dict[str, float]:
        """As in a report."""
        with self._services.store.read() as reader:
            return spending.silences(self._services, reader, find_run(reader, reference))

    def report(self, reference: str, *, brief: bool = False, page: range | None = None) -> Report:
        """A `brief` report lists only the nodes that are under way or need a person, or a `page` of all."""
        with self._services.store.read() as reader:
            run = find_run(reader, reference)
            current = reader.current_instances(run.id)
            report = self._bare_report(reader, run, current)
            if not brief or page is not None or run.status in RUN_ENDED:
                report = _with_checks(reader, report, everything=not brief)
            if page is not None:
                listed = reader.page_of_instances(run.id, page)
            else:
                listed = _open(current) if brief else reader.instances(run.id)
        nodes = {each.path: node_report(each) for each in listed}
        return replace(report, nodes=nodes, put_aside=tuple(put_aside(self._services, run)))

    def outline(self, reference: str, *, everything: bool = False) -> Outline:
        """The nodes that a folded tree can show, without the values of blocks, or else `everything`."""
        with self._services.store.read() as reader:
            run = find_run(reader, reference)
            current = reader.current_instances(run.id)
            report = _with_checks(reader, self._bare_report(reader, run, current), everything=everything)
            # A check that passed, and said no when it looked again, stands out only by its remark.
            wanted = [*(each.path for each in _open(current)), *list(report.checks)[-OUTLINE_SCOPES:]]
            outliner = Outliner(reader, run, None if everything else wanted, {})
            nodes = dict(outliner.outline(reader.workflow(run.digest).graph))
            with_inputs = reader.run(run.id, inputs=True)
        assert with_inputs
        report = replace(report, put_aside=tuple(put_aside(self._services, run)))
        return _outline(report, with_inputs.inputs, nodes)

    def outline_again(self, earlier: Outline, changed: Collection[str]) -> Outline:
        """For a live view, so without checks or what was put aside. Events have named the `changed` paths."""
        with self._services.store.read() as reader:
            run = find_run(reader, earlier.report.run)
            current = reader.current_instances(run.id)
            report = self._bare_report(reader, run, current)
            wanted = [each.path for each in _open(current)]
            outliner = Outliner(reader, run, wanted, still_true(earlier.nodes, [*changed, *wanted]))
            return _outline(report, earlier.inputs, dict(outliner.outline(reader.workflow(run.digest).graph)))

    def _bare_report(self, reader: Reader, run: Run, current: list[Instance]) -> Report:
        """Without nodes, checks or what was put aside."""
        sites = worktrees_of(run, current) if run.status in RUN_ENDED else {}
        return Report(
            *astuple(summary_of(self._services, run)),
            output=run.output,
            error=run.error,
            attention=tuple(attention_of(self._services, reader, run, current)),
            branch=branching.report_on(run),
            artifacts=artifacts.folder_of(run),
            progress=reader.progress(run.id),
            worktrees={path: site.place.root for path, site in sites.items() if os.path.isdir(site.place.root)},
            put_aside=(),
            checks={},
            more_checks=False,
            budget=spending.budget_of(run),
            silent=spending.silences(self._services, reader, run),
            nodes={},
            unheard=_unheard(reader, run),
        )

    def workspace_of(self, directory: str) -> str:
        return self._services.workspaces.locate(directory)

    def recent_runs(self, workspace: str | None, limit: int, before: str | None = None) -> list[RunSummary]:
        with self._services.store.read() as reader:
            return [summary_of(self._services, run) for run in reader.runs(workspace, limit, before)]

    def runs_starting_with(self, prefix: str, limit: int) -> list[RunSummary]:
        with self._services.store.read() as reader:
            found = filter(None, map(reader.run, reader.run_ids(prefix, limit)))
            return [summary_of(self._services, run) for run in found]

    def latest_run(self, directory: str) -> str:
        workspace = self.workspace_of(directory)
        if runs := self.recent_runs(workspace, 1):
            return runs[0].run
        raise GraphXError(
            "unknown_run",
            f"there has been no run in {workspace}",
            "`graphx runs` lists those of all workspaces",
        )


def _open(current: list[Instance]) -> list[Instance]:
    return [each for each in current if each.attention or not each.ended]


def _unheard(reader: Reader, run: Run) -> dict[str, tuple[str, ...]]:
    found: dict[str, tuple[str, ...]] = {}
    for agent in reader.instances_at(run.id, [*run.state.guided]) if run.state.guided else ():
        said, attempt = AgentState.of(agent).said, reader.latest_attempt(run.id, agent.path, None)
        news = [said[each.number - 1] for each in unheard(agent, attempt)] if attempt else said
        if texts := tuple(each.text for each in news if each.question is None):
            found[agent.path] = texts
    return found


def _outline(report: Report, inputs: JsonObject, nodes: dict[str, NodeOutline]) -> Outline:
    return Outline(replace(report, nodes={path: each.report for path, each in nodes.items()}), inputs, nodes)


def _with_checks(reader: Reader, report: Report, *, everything: bool) -> Report:
    if everything:
        return replace(report, checks=_remarks(reader.evidence(report.run)))
    # Each sort has its own bound, so that a check which every item switches off hides no other.
    sorts = [
        reader.remarked_checks(report.run, verdict, OUTLINE_REMARKS + 1, repeats=repeats)
        for verdict in ("failed", "off", "passed")
        for repeats in (False, True)
    ]
    evidence = reader.evidence_at(report.run, [path for paths in sorts for path in paths[:OUTLINE_REMARKS]])
    return replace(report, checks=_remarks(evidence), more_checks=max(map(len, sorts)) > OUTLINE_REMARKS)


def _remarks(evidence: list[Evidence]) -> dict[str, str]:
    remarks: dict[str, str] = {}
    said_no: set[str] = set()
    for row in evidence:
        note = None if row.type == "approval" else row.note
        if (row.type, row.verdict, row.given_by) == ("approval", "failed", None) and row.note:
            # Its time ran out, so nobody said no.
            remarks[row.path] = row.note
        elif row.verdict != "passed":
            remarks[row.path] = ": ".join(
                filter(None, ["said no" if row.verdict == "failed" else "switched off", note])
            )
            said_no.add(row.path)
        elif note or row.path in said_no:
            remarks[row.path] = note or "it said no at first, and passed later"
            said_no.discard(row.path)
    return remarks


def summary_of(services: Services, run: Run) -> RunSummary:
    pid = None if run.status in RUN_ENDED else services.hosts.pid(run.id)
    root = run.state.site.place.origin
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


def attention_of(services: Services, reader: Reader, run: Run, instances: list[Instance]) -> list[Attention]:
    if run.status in RUN_ENDED:
        return []
    needs, now = [(each, each.attention) for each in instances if each.attention], time.time()
    overdue = [each.path for each, request in needs if request.deadline and request.deadline.at <= now]
    current = [
        (each, request)
        for each, request in needs
        if each.path not in overdue and (request.kind != "lease" or _still_stuck(services, reader, request))
    ]
    attention = [
        Attention(
            request.kind,
            each.path,
            request.message + _time_limit(request),
            _commands(reader, run, each, request),
            _tree(each),
            request.attempt,
            *_question(each),
            deadline=request.deadline and timestamp(request.deadline.at),
            choices=each.state.choices if isinstance(each.state, ApprovalState) and not each.ended else None,
        )
        for each, request in current
    ]
    if run.attention:
        attention.append(
            Attention(
                run.attention.kind, None, run.attention.message, _commands(reader, run, None, run.attention)
            )
        )
    could_go_on = not run.idle or len(current) < len(needs)
    if could_go_on and services.hosts.pid(run.id) is None:
        late = f"The time to answer {describe_paths(overdue)} has run out. " if overdue else ""
        if run.state.embedded and not run.state.cancelling:
            message = f'Only the program that built this run can host it: graphx.resume("{run.id}", workflow)'
            attention.append(Attention("host", None, late + message, (f"graphx cancel {run.id}",)))
        else:
            message = "No host is running. Nothing is lost: a new host collects what was started."
            attention.append(Attention("host", None, late + message, (f"graphx resume {run.id}",)))
    return attention


def _time_limit(request: AttentionRequest) -> str:
    if not (deadline := request.deadline):
        return ""
    moment = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(deadline.at))
    return f"\n(With no answer by {moment}, {_ON_TIMEOUT[deadline.then]}.)"


def _still_stuck(services: Services, reader: Reader, request: AttentionRequest) -> bool:
    """A waiter that has no host does not hear when the way is clear."""
    holds = any((lease.run, lease.path) == (request.run, request.path) for lease in reader.leases())
    return holds and standing(services, reader, request.run or "") != "working"


def _tree(instance: Instance) -> str | None:
    return shown_tree(instance) if instance.is_asked else None


def _question(instance: Instance) -> tuple[Question | None, int | None]:
    state = instance.state
    return (
        (state.question, len(state.answers) + 1)
        if isinstance(state, AgentState) and state.question
        else (None, None)
    )


def _blanks(reader: Reader, run: Run, approval: Instance) -> list[str]:
    """The fields that a yes must fill in, as flags to complete. Then the same with each choice filled in."""
    state = ApprovalState.of(approval)
    if approval.value is not None:
        return [""]
    fields = to_ask(node_at(reader.workflow(run.digest), approval.path).output or (), approval)
    blanks = {each.name: _blank(each) for each in fields if "default" not in each.schema}
    ways = [blanks]
    for name, choices in (state.choices or {}).items():
        texts = [text for text in map(as_text, choices[:_COMMANDS_FOR_CHOICES]) if _can_be_pasted(text)]
        ways += [blanks | {name: quote(text)} for text in texts]
    return ["".join(f" -i {quote(name)}={text}" for name, text in way.items()) for way in ways]


def _can_be_pasted(choice: str) -> bool:
    return choice.isprintable() and len(choice) <= CHOICE_CHARACTERS and MASK not in choice


def _blank(field: Field) -> str:
    """Pasted as it is, this stops the shell, so that no placeholder is ever taken for an answer."""
    choices = "|".join(map(as_text, field.schema.get("enum", ())))
    return f"<{choices if re.fullmatch(r'[\w|.-]{1,200}', choices) else 'value'}>"


def _commands(
    reader: Reader, run: Run, instance: Instance | None, request: AttentionRequest
) -> tuple[str, ...]:
    node, resume = f"{run.id} {quote(instance.path if instance else '')}", f"graphx resume {run.id}"
    attempt, cancel = f" --attempt {request.attempt}" if request.attempt else "", f"graphx cancel {run.id}"
    match request.kind:
        case "approval":
            assert instance
            tree = f"--tree {shown_tree(instance)[:12]}"
            approve, *chosen = (f"graphx approve {node} {tree}{it}" for it in _blanks(reader, run, instance))
            return approve, f"graphx reject {node} {tree}", *chosen, f"graphx diff {node}"
        case "question":
            assert instance
            return (f"graphx tell {node} --question {_question(instance)[1]} <answer>",)
        case "ambiguous":
            actions = ("restore", *["retry"] * (not run.state.cancelling), "accept", "fail")
            return f"graphx diff {node}", *(f"graphx resolve {node} {each}{attempt}" for each in actions)
        case "no_verdict" | "branch":
            return resume, f"graphx resolve {node} accept{attempt}", cancel
        case "stale_build":
            return resume, cancel, f"graphx rerun {run.id}", f"graphx resolve {node} accept"
        case "stale_evidence" | "workspace":
            return resume, cancel
        case "budget":
            return spending.ways_on(run, resume)
        case "lease":
            holder = find_run(reader, request.run or "")
            stuck = [
                each for each in reader.current_instances(holder.id) if each.status in ("ambiguous", "blocked")
            ]
            first = [
                line
                for each in stuck
                if each.attention
                for line in _commands(reader, holder, each, each.attention)
            ]
            return *(first or [f"graphx resume {holder.id}"]), resume
        case "paused" | "secrets" | "host":
            return (resume,)
