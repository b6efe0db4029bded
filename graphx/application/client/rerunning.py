"""Creating a rerun, which keeps what is still good of an earlier run."""

from graphx.application import artifacts, branching, exposure
from graphx.application.client.starting import Starting
from graphx.application.new_runs import Runnable
from graphx.application.store import Reader
from graphx.core.kinds.worktree import copy_for_branch
from graphx.protocol.errors import GraphXError
from graphx.protocol.report import RerunPlan
from graphx.protocol.requests import Rerun
lazy from graphx.application.rerun_plans import count_externals, prepare


class Rerunning(Starting):
    def rerun(self, rerun: Rerun, edited: Runnable | None = None) -> str:
        """As `start`. An `edited` workflow takes the place of the old run's frozen copy."""
        # It would carry a person's approvals into a new run.
        self.require_person("rerun")
        self._require_settings()
        prepared = prepare(self._services, rerun, edited)

        def refuse_repeats(reader: Reader) -> None:
            if external := count_externals(reader, rerun, prepared):
                names = ", ".join(external[:5])
                why = "which has had its effect, or may yet in a rerun that is still open"
                cause = f"this would repeat {names}, {why}"
                raise GraphXError("repeats_external", cause, "pass --repeat-external if you mean that")

        def newest(reader: Reader) -> list[str]:
            return [each.id for each in reader.runs(prepared.old.state.site.place.origin, 1)]

        def admit(reader: Reader) -> None:
            # Counting reads whole runs, so other writers wait for it only if a relative may just have begun.
            if newest(reader) != counted_to:
                refuse_repeats(reader)
            exposure.inherit(self._services, prepared.old.id, prepared.run.id)

        site = prepared.run.state.site
        with self._services.store.read() as reader:
            if site.destination:
                branching.require_unclaimed(reader, site.place, site.destination.name)
            refuse_repeats(reader)
            counted_to = newest(reader)
        self._require_providers(prepared.workflow, prepared.run)
        if branch := site.destination:
            site.destination = branching.with_remote(self._services, prepared.run, branch)
            if copy := copy_for_branch(prepared.workflow, prepared.run):
                self._services.workspaces.copy_into_branch(site.place, copy)
        try:
            artifacts.hand_on(self._services, prepared.old, prepared.run, prepared.plan.earlier)
            earlier = prepared.plan.earlier | prepared.handed_on
            return self._store(prepared.workflow, prepared.run, None, earlier, admit)
        finally:
            if prepared.run.id not in self._started:
                self._services.hosts.forget(prepared.run.id)

    def plan_rerun(self, rerun: Rerun, edited: Runnable | None = None) -> RerunPlan:
        prepared = prepare(self._services, rerun, edited)
        with self._services.store.read() as reader:
            external = count_externals(reader, rerun, prepared)
        plan = prepared.plan
        return RerunPlan(prepared.old.id, plan.kept, plan.redone, external, plan.refreshed)
