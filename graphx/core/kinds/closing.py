"""`closing`: a step that GraphX adds after a run's landing, and that no workflow can name."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from graphx.core.engine.records import Attempt, Instance
from graphx.core.kinds.base import ExecutingKind
from graphx.protocol.branches import GH_TOKENS, PULL_REQUEST, PUSH, Branch
from graphx.protocol.tasks import ClosingTask, PullRequestTask, PushTask, Task
from graphx.protocol.values import JsonObject

if TYPE_CHECKING:
    from graphx.core.engine.engine import Engine


class ClosingKind(ExecutingKind):
    runs_work = takes_result = sees_files = is_measured = False

    def task(self, engine: Engine, instance: Instance, attempt: Attempt) -> Task:
        run, branch = engine.run, instance.scope.site.destination
        if not branch or instance.node.id not in (PUSH, PULL_REQUEST):
            return ClosingTask()
        if instance.node.id == PUSH:
            return PushTask(branch, (*engine.workflow.secrets, *GH_TOKENS))
        inputs = (
            run.inputs.get(name) for name in ("task", *(each.name for each in engine.workflow.graph.fields))
        )
        asked = next((each for each in inputs if isinstance(each, str) and each.strip()), "")
        success = next(each for each in instance.scope.instances.values() if each.node.outcome and each.passed)
        return PullRequestTask(branch, asked, success.value or {})

    def is_interruptible(self, attempt: Attempt) -> bool:
        return attempt.side_effect == "external"

    def timeout(self, instance: Instance, attempt: Attempt) -> float | None:
        """Each step limits its own calls. A deadline would also count the time with no host."""
        return None


def after_step(branch: Branch, value: JsonObject) -> Branch:
    """The branch, with what a step has found out."""
    lacks_note = bool(value.get("noteError", branch.lacks_note))
    return replace(branch, url=value.get("url", branch.url), lacks_note=lacks_note)
