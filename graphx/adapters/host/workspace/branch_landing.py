"""The second half of landing on a branch: moving it, in one step, to the commit that was checked."""

import os
from contextlib import suppress

from graphx.adapters.host.durable import write_durably
from graphx.adapters.host.workspace.branch_checkouts import require_free, tip_of
from graphx.adapters.host.workspace.branches import unlock_ref
from graphx.adapters.host.workspace.disk import faults, locked
from graphx.adapters.host.workspace.executor import WorkspaceExecution
from graphx.adapters.host.workspace.git import Git
from graphx.adapters.host.workspace.repository import repository_at
from graphx.protocol.errors import GraphXError
from graphx.protocol.execution import Ending, Failed, Presence, Returned
from graphx.protocol.tasks import LandTask


class LandExecution(WorkspaceExecution[LandTask]):
    @property
    def _note(self) -> bytes:
        """Written just before git is started."""
        return os.fsencode(self._job.files) + b".landing"

    def probe(self) -> Presence:
        return "running" if os.path.exists(self._note) else "never_started"

    def collect(self) -> Ending:
        staged = self._task.staged
        try:
            # A git that outlived its host still holds this.
            with faults(f"move the branch {self._task.branch.name}"), locked(self._note + b".lock") as lock:
                if staged.commit:
                    self._move(staged.commit, lock)
        except GraphXError as error:
            return Failed(error.failure)
        with suppress(GraphXError):
            self._workspaces.remove_staging(self._job.place)
        return Returned({"files": list(staged.files), "conflicts": []})

    def stop(self) -> bool:
        with suppress(OSError), locked(self._note + b".lock"):
            pass
        return True

    def _move(self, commit: str, lock: int) -> None:
        branch, repository = self._task.branch, repository_at(os.fsencode(self._job.place.origin))
        if tip_of(repository, branch) == commit:
            return
        unlock_ref(repository.common + b"/" + os.fsencode(branch.ref), commit, self._note)
        try:
            require_free(repository, branch)
        except GraphXError as error:
            fix = f"the work is kept; land it with `graphx rerun {self._job.run} --branch NAME`"
            raise GraphXError(error.code, error.cause, fix) from None
        write_durably(self._note, b"")
        git = Git(repository.directory, repository.root, lock=lock, settings=["core.fsync=all"])
        git("update-ref", "-m", f"graphx: run {self._job.run}", branch.ref, commit, branch.at)
