"""How GraphX answers an agent that asks for permission, since no person is there to ask."""

from collections.abc import Sequence
from pathlib import Path

from graphx.protocol.errors import GraphXError
from graphx.protocol.tasks import AgentTask, Job

OPTION = "permissions"
_LEVELS = ("workspace", "all")
_LOOKS = ("read", "search")
_CHANGES = ("edit", "delete", "move")


class Permissions:
    def __init__(self, job: Job, task: AgentTask) -> None:
        level = task.options.get(OPTION, "workspace")
        if level not in _LEVELS:
            raise GraphXError(
                "invalid_option", f"{job.path}: options.{OPTION} is {level!r}; use one of: {', '.join(_LEVELS)}"
            )
        self._everything = level == "all"
        self._task = task
        self._root = Path(job.place.root).resolve()
        self._directory = job.directory

    def grant(self, kind: str | None, paths: Sequence[str]) -> bool:
        """`kind` is an ACP tool kind, and `paths` are those that the call says it touches."""
        if kind == "think" or (kind == "fetch" and self._task.network):
            return True
        if self._task.read_only and kind not in _LOOKS:
            return False
        if self._everything:
            return True
        # Nothing shows what a command or an unknown tool will touch.
        return kind in _LOOKS + _CHANGES and bool(paths) and all(map(self._is_ordinary, paths))

    def _is_ordinary(self, path: str) -> bool:
        """Inside the workspace once links are followed, and neither git's own data nor a file of secrets."""
        real = Path(self._directory, path).resolve()
        if path.startswith("~") or not real.is_relative_to(self._root):
            return False
        # macOS ignores letter case.
        parts = [part.lower() for part in real.relative_to(self._root).parts]
        return not any(part in (".git", ".env") or part.startswith(".env.") for part in parts)
