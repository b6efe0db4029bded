"""The two halves of a merge, called as the engine calls them."""

import msgspec

from graphx.adapters.host.workspace.executor import WorkspaceExecutor
from graphx.adapters.host.workspace.merges import MergeExecution
from graphx.adapters.host.workspace.staging import StageExecution
from graphx.protocol.execution import Returned
from graphx.protocol.tasks import Staged, StageTask
from tests.workspace.conftest import execute


def lines(**changed):
    return "".join(changed.get(f"l{number}", f"line {number}") + "\n" for number in range(20))


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def own_attempt(job):
    """Processes are found by their attempt's id, which tests that run side by side must not share."""
    return msgspec.structs.replace(job, attempt=job.files)


def stage_job(bench, root, work, **options):
    source, base = bench.bases[str(work)]
    return own_attempt(bench.job(root, StageTask(source, base, bench.measure(source).tree, **options)))


def stage(bench, root, work, **options):
    """A `Staged`, or the ending that came instead."""
    ending = execute(
        WorkspaceExecutor(StageExecution, bench.workspaces), stage_job(bench, root, work, **options)
    )
    return msgspec.convert(ending.value, Staged) if isinstance(ending, Returned) else ending


def land_job(bench, root, work, staged):
    return own_attempt(bench.merge_job(root, work, staged=staged))


def land(bench, root, work, staged):
    ending = execute(WorkspaceExecutor(MergeExecution, bench.workspaces), land_job(bench, root, work, staged))
    return ending.value if isinstance(ending, Returned) else ending


def merge(bench, root, work, **options):
    staged = stage(bench, root, work, **options)
    return land(bench, root, work, staged) if isinstance(staged, Staged) else staged
