"""`closing`: a step that GraphX adds after a run's landing, and that no workflow can name."""

from typing import TYPE_CHECKING

from graphx.core.engine.records import Attempt, Instance
from graphx.core.kinds.base import ExecutingKind
from graphx.protocol.tasks import ClosingTask, Task

if TYPE_CHECKING:
    from graphx.core.engine.engine import Engine


class ClosingKind(ExecutingKind):
    runs_work = takes_result = sees_files = is_measured = False

    def task(self, engine: "Engine", instance: Instance, attempt: Attempt) -> Task:
        return ClosingTask(instance.node.id)
