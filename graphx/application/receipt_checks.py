"""What a run's checks said, and how each bears on the files of its commit."""

from collections.abc import Iterator

from msgspec import Struct, json

from graphx.application.publicity import PublicText
from graphx.core.engine.records import Instance
from graphx.core.ir import Node, Workflow, node_at
from graphx.core.kinds import KINDS
from graphx.core.kinds.commands import VerifierState
from graphx.core.kinds.deciding import ApprovalState
from graphx.protocol.evidence import Evidence
from graphx.protocol.receipts import Check, Override, Skipped
from graphx.protocol.tasks import CommandTask
from graphx.protocol.workspace import STAGING

_ACCEPTED = {
    "ambiguous": "it was cut off, and a person accepted what it left",
    "branch": "a person accepted a commit on another branch",
}


class Work(Struct):
    """The snapshots and the places from which a commit came."""

    # The snapshot that has exactly its files, if there is one.
    exact: str | None = None
    # It lacks those under `workspace.ignore`. They are known only of the checkout that was staged at that time.
    is_partial: bool = False
    staged_at: str = ""
    # The work as it was handed to each merge and as it came out, before and after any hook.
    trees: set[str] = set()
    places: set[str] = set()


class Checks:
    def __init__(
        self,
        workflow: Workflow,
        instances: list[Instance],
        evidence: list[Evidence],
        work: Work,
        public: PublicText,
    ) -> None:
        self._workflow, self._work, self._public = workflow, work, public
        self._instances = {each.path: each for each in instances}
        # A rerun copies the rows of each kept result together, so the store's order is not that of time.
        self._rows = sorted((row for row in evidence if row.tree), key=lambda row: row.at)

    def verdicts(self) -> Iterator[Check]:
        """Each check's last word on each tree, less the passes that it has repeated on the commit's files."""
        rows = [row for row in self._rows if row.type != "approval"]
        last = {(row.path, row.tree, _is_override(row)): row for row in rows}.values()
        passes = [
            row for row in last if self._is_exact(row) and row.verdict == "passed" and not _is_override(row)
        ]
        paths = {row.path for row in passes}
        tasks = {json.encode(self._task(path)) for path in paths}
        on_the_work = (row for row in rows if row.place in self._work.places or self._is_exact(row))
        last_words = {self._question(row.path): row for row in on_the_work if not _is_override(row)}.values()
        noes = {row for row in last_words if row.verdict == "failed" and self._expires(row.path)}
        for row in last:
            if _is_override(row) or row.verdict == "failed" or self._is_exact(row) or row.path not in paths:
                # Something later changes the files, and a verifier that said no is not asked again.
                stands = row in noes or row.tree in self._work.trees
                stands = stands and json.encode(self._task(row.path)) not in tasks
                yield self._check(row, guards=row.type == "verifier" and (self._is_exact(row) or stands))
        on_record = {row.path for row in rows}
        for each in self._instances.values():
            if each.kind in ("gate", "verifier") and each.passed is not None and each.path not in on_record:
                command = (task := self._task(each.path)) and self._public(task.command_line)
                verdict = "error" if each.error else "passed" if each.passed else "failed"
                yield Check(each.path, each.kind, verdict, command=command, note=each.error and each.error.code)

    def approvals(self) -> list[Check]:
        """Each answer. A no to the work stands until a later yes, even if the files change."""
        answers: dict[tuple[str, str, str], Check] = {}
        approved, work = set[str](), self._work
        for row in reversed([row for row in self._rows if row.type == "approval"]):
            question = self._question(row.path)
            is_on_the_work = row.place in work.places and self._guards_edits(row.path)
            guards = row.tree in work.trees or (is_on_the_work and not approved)
            check = self._check(row, guards=guards and question not in approved)
            # An answer about several workspaces has a row for each.
            other = answers.setdefault(key := (row.path, row.at, row.verdict), check)
            answers[key] = max(other, check, key=lambda each: (each.guards, each.exact))
            if row.verdict == "passed" and (is_on_the_work or row.tree in work.trees):
                approved.add(question)
        return list(reversed(answers.values()))

    def overrides(self, originals: list[Instance]) -> Iterator[Override]:
        """`originals` are the nodes as the runs that executed them have them."""
        public = self._public.optional
        for row in filter(_is_override, self._rows):
            yield Override(row.path, public(row.given_by), public(row.note))
        for each in originals:
            if (choice := each.state.choice) and choice.action == "accept" and choice.about in _ACCEPTED:
                yield Override(each.path, public(choice.given_by), _ACCEPTED[choice.about])

    def skipped(self) -> Iterator[Skipped]:
        for each in self._instances.values():
            if each.status in ("skipped", "cancelled"):
                reason = self._public(each.reason or each.status)
                found = _checks_in(
                    node_at(self._workflow, each.path), each.path, inner=each.status == "skipped"
                )
                yield from (Skipped(path, kind, reason) for path, kind in found)

    def _is_exact(self, row: Evidence) -> bool:
        work = self._work
        saw_the_rest = not work.is_partial or (row.place.endswith(STAGING) and row.at >= work.staged_at)
        return row.tree == work.exact and saw_the_rest

    def _expires(self, path: str) -> bool:
        """A verifier that never expires is about the past, as when it shows that a bug was there."""
        return node_at(self._workflow, path).expires

    def _task(self, path: str) -> CommandTask | None:
        state = self._instances[path].state
        return state.check.task if isinstance(state, VerifierState) and state.check else None

    def _check(self, row: Evidence, *, guards: bool) -> Check:
        public = self._public.optional
        verdict = "overridden" if _is_override(row) else "passed" if row.verdict == "passed" else "failed"
        # A review's note may quote its answer.
        note = None if row.type == "review" else public(row.note)
        exact = self._is_exact(row)
        return Check(
            row.path, row.type, verdict, exact, guards, public(row.command), public(row.given_by), note
        )

    def _guards_edits(self, approval: str) -> bool:
        return bool(ApprovalState.of(self._instances[approval]).guards)

    def _question(self, path: str) -> str:
        """The same for all rounds of a loop and steps of a machine, but not for the items of a map."""
        parts = path.split("/")
        nodes = (node_at(self._workflow, "/".join(parts[: depth + 1])) for depth in range(len(parts)))
        return "/".join(n.id if KINDS[n.kind].repeats else part for n, part in zip(nodes, parts, strict=True))


def _is_override(row: Evidence) -> bool:
    is_verdict = row.type != "verifier" or row.attempt is not None
    return row.type != "approval" and (row.given_by is not None or not is_verdict)


def _checks_in(node: Node, path: str, *, inner: bool) -> Iterator[tuple[str, str]]:
    if KINDS[node.kind].is_check:
        yield path, node.kind
    for each in node.body.nodes if node.body and inner else ():
        yield from _checks_in(each, f"{path}/{each.id}", inner=True)
