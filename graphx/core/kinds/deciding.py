"""`gate`, `approval` and `terminal`: nodes that decide something and execute nothing."""

from typing import Literal

from graphx.core.engine.notes import Latest
from graphx.core.engine.records import NodeState
from graphx.core.ir import Field, Node
from graphx.core.kinds.base import BOOLEAN, STRING, NodeKind, Output, case_field
from graphx.protocol.values import JsonObject

_NOTE = Output("note", STRING, "")


class DecidingKind(NodeKind):
    # The engine matches on this, so a new one is a type error until it has a rule there.
    name: Literal["gate", "approval", "terminal"]


class GateKind(DecidingKind):
    name = "gate"
    is_check = True


class ApprovalState(NodeState):
    prompt: str = ""
    # Whether it has an edit upstream. None until that has been worked out.
    guards: bool | None = None
    # For each workspace that it is about: the tree that was shown, and the count of outside changes then.
    about: dict[str, str] | None = None
    outside: dict[str, int] | None = None
    # Its last yes, which counts once the files have been looked at, and whether it was taken back since.
    answer: JsonObject | None = None
    asked_again: bool = False
    withdrawn: bool = False
    # Its time ran out, which is final.
    timed_out: bool = False
    # How often it has asked.
    askings: int = 0
    # What was offered for each field whose `enum` is a template.
    choices: JsonObject | None = None
    # If you approve a merge, your approval also covers the merged tree. These are those trees.
    extends_to: dict[str, str] | None = None
    # For each workspace that its worktree was merged into: how often that had changed by then, merges aside.
    landed: dict[str, int] | None = None

    def answer_again(self, first: JsonObject, note: str, *, approve: bool) -> None:
        """Its first result is final. A yes with no note leaves the last one standing."""
        last = self.latest.value if self.latest else first
        self.withdrawn = not approve
        self.latest = Latest(last if approve and not note else last | {"note": note}, approve)

    def extras(self) -> JsonObject:
        # The steps that waited for another answer read its note.
        return {"note": self.latest.value["note"]} if self.latest else {}


class ApprovalKind(DecidingKind):
    name = "approval"
    state = ApprovalState
    outputs = (_NOTE,)
    is_check = takes_result = keeps_outputs = no_may_lack_fields = True

    def blank_value(self) -> JsonObject:
        # Accepting a blocked approval settles its verifiers. It does not answer the question.
        return {}

    def case_fields(self, node: Node, given: JsonObject) -> tuple[Field, ...]:
        if "timedOut" in given and "timeout" in node.params and "passed" not in given:
            return (Field("timedOut", {"const": True}),)
        asked = [each for each in node.output or () if given.get("passed") or each.name in given]
        return (Field("passed", BOOLEAN), case_field(_NOTE), *asked)


class TerminalKind(DecidingKind):
    name = "terminal"
