"""A person's decisions: answer, tell, resolve, pause, resume and cancel.

A decision is committed here, and carried out by the run's host. Anyone may send one twice, and a program often
does. The second one must never count for files or an attempt that nobody has seen.
"""

import getpass
import json
import os
import time

from msgspec.structs import replace

from graphx.application.client.following import Following
from graphx.application.client.inspecting import Inspecting
from graphx.application.lookup import find_instance, find_run, place_of
from graphx.core.engine.approvals import shown_tree
from graphx.core.engine.choices import to_ask
from graphx.core.engine.records import Attempt, Instance, Run
from graphx.core.engine.timeouts import require_in_time
from graphx.core.ir import Field
from graphx.core.kinds.agent import AgentState
from graphx.core.kinds.deciding import ApprovalState
from graphx.protocol.changes import files_changed
from graphx.protocol.decisions import (
    Answer,
    Cancel,
    Decided,
    Pause,
    PersonsDecision,
    Resolve,
    Resume,
    Tell,
    Undecided,
)
from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import TELL_BYTES
from graphx.protocol.masks import MASK
from graphx.protocol.requests import Caller

# Enough to stop what is left of an execution and restore a large tree. After it, the host goes on alone.
_NODE_WAIT = 15.0
_RUN_WAIT = 30.0


class Deciding(Following, Inspecting):
    def decide(self, reference: str, decision: PersonsDecision) -> Decided:
        """Commit a decision, and start no host. Call `follow` or `detach` next."""
        self.require_person(type(decision).__name__.lower())
        run = self._read_run(reference)
        match decision:
            case Answer():
                self._answer(run.id, replace(decision, given_by=_who(self.caller)))
            case Resolve():
                return Decided(run.id, self._resolve(run, replace(decision, given_by=_who(self.caller))))
            case Tell():
                return self._tell(run.id, replace(decision, given_by=_who(self.caller)))
            case Pause() | Resume() | Cancel():
                self._committer(run.id).decide(decision)
        return Decided(run.id)

    def carry_out(self, reference: str, decision: PersonsDecision) -> Decided:
        """`decide`, let the run go on detached, and wait briefly for what its host makes of the decision."""
        if isinstance(decision, Resolve):
            attempts = self._read_instance(reference, decision.path).attempts
            decided = self.decide(reference, decision)
            node = self._await_node(decided.run, decision.path)
            is_refused = not decided.undecided and node.status == "ambiguous" and node.attempts == attempts
            return (
                replace(decided, refusal=node.attention.message) if node.attention and is_refused else decided
            )
        decided = self.decide(reference, decision)
        if isinstance(decision, Answer):
            return self._await_answer(decided.run, decision.path)
        self._await_host(decided.run, to_rest=isinstance(decision, Cancel))
        return decided

    def earlier_answer(self, reference: str, path: str, expected: bool | None = None) -> Decided:
        """What came of the answer that an approval has had. It commits nothing."""
        self.require_in_time(reference, path)
        node = self._read_instance(reference, path)
        approved = _last_answer(node)
        if approved is None:
            raise GraphXError("not_waiting", f"{path} is {node.status}, not an approval that is waiting")
        if expected not in (None, approved):
            verdict = "approved" if approved else "rejected"
            raise GraphXError("already_decided", f"the person has {verdict} {path}, and an answer is final")
        return self._await_answer(self._read_run(reference).id, path)

    def answers_given(self, reference: str, path: str) -> int:
        """How many of a node's questions have been answered."""
        state = self._read_instance(reference, path).state
        return len(state.answers) if isinstance(state, AgentState) else 0

    def fields_to_ask(self, reference: str, path: str) -> tuple[Field, ...]:
        """When an approval is asked again, its earlier values are defaults. Once it has ended, none."""
        instance = self._read_instance(reference, path)
        return () if instance.ended else to_ask(self.definition(reference, path).output or (), instance)

    def require_in_time(self, reference: str, path: str, question: int | None = None) -> None:
        """Raises `too_late` if the time for an answer has run out, whether or not a host has seen that."""
        require_in_time(
            self._read_run(reference).id, self._read_instance(reference, path), time.time(), question
        )

    def _answer(self, run: str, answer: Answer) -> None:
        self.require_in_time(run, answer.path)
        approval = self._read_instance(run, answer.path)
        if answer.fields and self._has_secrets(run):
            answer = _without_masks(answer, self.fields_to_ask(run, answer.path))
        is_repeat = self.caller.is_program and answer.tree is None and answer.approve and _last_answer(approval)
        if not is_repeat:
            self._committer(run).decide(answer)
        elif not approval.is_asked:
            # A second yes that names no tree is about the first one's files. The host may ask again about
            # others at any moment, and then this yes does not count.
            try:
                self._committer(run).decide(replace(answer, tree=shown_tree(approval)))
            except GraphXError as error:
                if error.code != "outdated":
                    raise

    def _has_secrets(self, run: str) -> bool:
        with self._services.store.read() as reader:
            return bool(reader.workflow(find_run(reader, run).digest).secrets)

    def _tell(self, run: str, tell: Tell) -> Decided:
        _check_text(tell)
        self._read_instance(run, tell.path)
        if not self._committer(run).decide(replace(tell, may_repeat=self.caller.is_program)):
            return Decided(run, told="repeat")
        said = AgentState.of(self._read_instance(run, tell.path)).said[-1]
        return Decided(run, told="guidance" if said.question is None else "answer")

    def _resolve(self, run: Run, resolve: Resolve) -> Undecided | None:
        with self._services.store.read() as reader:
            instance, attempts = find_instance(reader, run.id, resolve.path), reader.open_attempts(run.id)
        resolve = _about_one_attempt(resolve, instance, attempts, self.caller)
        for attempt in attempts:
            is_meant = attempt.owner == resolve.path and resolve.attempt in (None, attempt.id)
            if is_meant and attempt.status == "ambiguous":
                self._refuse_early(run, attempt, resolve)
        self._committer(run.id).decide(resolve)
        attention, choice = instance.attention, self._read_instance(run.id, resolve.path).state.choice
        if attention and attention.attempt and choice and choice.attempt != attention.attempt:
            return Undecided(resolve.path, resolve.action, choice.attempt, attention.attempt)
        return None

    def _refuse_early(self, run: Run, attempt: Attempt, resolve: Resolve) -> None:
        """The host would refuse it too, but only after the person has gone."""
        if resolve.action != "restore" and not resolve.tree:
            return
        with self._services.store.read() as reader:
            place = place_of(reader, run, attempt.workspace)
        now, before = self._services.workspaces.measure(place), attempt.baseline
        if resolve.tree not in (None, now.tree):
            raise files_changed(attempt.path)
        if resolve.action != "restore":
            return
        if before and now.head != before.head and not place.takes_commits_back(now, before):
            moved = f"HEAD has moved from {before.head} to {now.head} since {attempt.path} began"
            raise GraphXError(
                "head_moved", f"{moved}, so a restore is not safe", "move it back, or use accept, retry or fail"
            )

    def _await_answer(self, run: str, path: str) -> Decided:
        """A yes counts only once the host has seen that the files are still those that were shown."""
        approval = self._await_node(run, path)
        if approval.is_asked:
            return Decided(run, asked_again=True)
        self._await_host(run)
        return Decided(run, approved=_last_answer(approval))

    def _await_node(self, run: str, path: str) -> Instance:
        """The node, once a host has applied the decision on it or has asked again."""
        self.detach(run)

        def is_carried_out() -> bool:
            now = self._read_instance(run, path)
            is_open = (
                not now.ended if now.kind == "approval" else now.status == "ambiguous" or now.state.is_resolved
            )
            return not is_open or now.attention is not None or self.is_at_rest(run)

        self._wait_until(is_carried_out, _NODE_WAIT)
        return self._read_instance(run, path)

    def _await_host(self, run: str, *, to_rest: bool = False) -> None:
        """Wait until the run is going again, or with `to_rest` until all its work has stopped."""
        self.detach(run)
        self._wait_until(lambda: self.is_at_rest(run) or not (to_rest or self._read_run(run).idle), _RUN_WAIT)


def _who(caller: Caller) -> str:
    try:
        user = getpass.getuser()
    except KeyError, OSError:
        user = f"user {os.getuid()}"
    return f"{user}, through Codex thread {caller.thread_id}" if caller.thread_id else user


def _check_text(tell: Tell) -> None:
    try:
        size = len(tell.text.encode())
    except UnicodeEncodeError:
        size = None
    if len(tell.text) > TELL_BYTES or (size or 0) > TELL_BYTES:
        cause = f"the text for {tell.path} is over {TELL_BYTES // 1024} KiB"
        raise GraphXError("invalid_input", cause, "put it in a file, and tell the agent where that is")
    if size is None or "\0" in tell.text:
        cause = f"the text for {tell.path} has a NUL or is not valid Unicode"
        raise GraphXError("invalid_input", cause, "give plain text in UTF-8")


def _about_one_attempt(
    resolve: Resolve, instance: Instance, attempts: list[Attempt], caller: Caller
) -> Resolve:
    """A decision that names no attempt, and is the same as the last one, may be that one sent again.

    It is taken so where a mistake costs most: from a program, which repeats calls, and for an external effect.
    """
    earlier = instance.state.choice
    # Trying a blocked check once more costs nothing.
    is_costly = instance.status == "ambiguous" or (instance.status == "blocked" and resolve.action == "accept")
    if resolve.attempt or not earlier or earlier.action != resolve.action or not is_costly:
        return resolve
    is_external = any(each.owner == instance.path and each.side_effect == "external" for each in attempts)
    return replace(resolve, attempt=earlier.attempt) if is_external or caller.is_program else resolve


def _without_masks(answer: Answer, asked: tuple[Field, ...]) -> Answer:
    """A form shows the earlier values with their secrets masked, and a mask must not become data."""
    earlier, fields = {each.name: each.schema.get("default") for each in asked}, answer.fields.copy()
    for name, value in answer.fields.items():
        if MASK in json.dumps(value) and MASK in json.dumps(earlier.get(name)):
            if value != earlier[name]:
                cause = f"`{name}` has {MASK} in place of a secret, so it cannot be edited"
                raise GraphXError("invalid_input", cause, "write it in full, or leave it as it was")
            del fields[name]
    return replace(answer, fields=fields)


def _last_answer(approval: Instance) -> bool | None:
    """What the person last said, whether or not it still counts. None if they have said nothing."""
    state = approval.state
    if not isinstance(state, ApprovalState) or (approval.value if approval.ended else state.answer) is None:
        return None
    return approval.is_asked or (approval.passed is not False and not state.withdrawn)
