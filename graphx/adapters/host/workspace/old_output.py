"""Ignored output that is older than an edit, and whether a command would use it.

Like make, this goes by file times, so it does not matter who built the output or when. A command uses what it
names and what it was seen to open, unless it builds first. What it will open, or opened unwatched, is guessed
from the scripts, tests and packages that it runs, and taken to include the output of the run's own nodes.
"""

import os
from collections.abc import Collection
from contextlib import suppress

from graphx.adapters.host.workspace.builds import is_built_code, is_program
from graphx.adapters.host.workspace.disk import shown
from graphx.adapters.host.workspace.ignored import Writers, outside_tagged_caches, written
from graphx.adapters.host.workspace.opened import OpenedFiles
from graphx.adapters.host.workspace.output_ages import Output, is_among
from graphx.adapters.host.workspace.output_uses import Command
from graphx.adapters.host.workspace.store import Objects
from graphx.adapters.host.workspace.surveyor import Survey, Surveyor
from graphx.protocol.limits import USUAL_FILE_TIME_LAG
from graphx.protocol.output import OldOutput, OutputCheck, is_product
from graphx.protocol.tasks import Job, StageTask
from graphx.protocol.workspace import staging_of

_NAMED = 20


def watch_old_output(
    survey: Survey, root: str, check: OutputCheck, edited: Collection[str]
) -> OpenedFiles | None:
    old = Output(survey, root, check, edited).watched
    with suppress(OSError):
        return OpenedFiles(root, old) if old else None


def old_output(
    survey: Survey, job: Job, check: OutputCheck, edited: Collection[str], opened: frozenset[str] | None
) -> OldOutput:
    """`edited` are the paths that differ from the workspace's first tree."""
    output, is_recovered = Output(survey, job.place.root, check, edited), check.stage == "recovered"
    if not (output.old or opened or (is_recovered and output)):
        return OldOutput()
    command = Command(survey, job)
    current = command.builds(output.old)
    if check.stage == "before":
        return _would_ship(command, output, check, current)
    is_external = job.side_effect == "external"
    tested_first = not is_external and command.tests_before_it_builds
    if opened and tested_first:
        # What it tested may be new by now.
        output.old, current = output.old | opened, ()
    elif current == ("*",):
        current = _folders_written(survey, job.issued_at) or current
    if is_external:
        return _shipped(command, output, job, opened, current, is_recovered=is_recovered)
    if is_recovered and (tested_first or _unbuilt(command, output.watched, current)):
        return OldOutput(is_unseen=True)
    seen = output.old.intersection(opened or ()) | output.not_rewritten(opened or (), job.issued_at)
    doubtful = output.old if opened is None else command.scanned(output, seen)
    used = command.named(output) | (seen - doubtful)
    if doubtful and "*" not in current:
        # What the run itself made gets no benefit of the doubt.
        guessed = command.reached_by_code(output, check) | command.may_rest_on(output, output.of_the_run)
        used |= doubtful & guessed
    return OldOutput(_unbuilt(command, used, current), current)


def _would_ship(command: Command, output: Output, check: OutputCheck, current: tuple[str, ...]) -> OldOutput:
    # A command that has yet to run may write more than its targets say.
    if command.needs_a_build or "*" in current:
        return OldOutput()
    if used := _unbuilt(command, command.named(output) | command.reached_by_code(output, check), current):
        return OldOutput(used)
    left = command.may_rest_on(output, command.may_read(output.left_by_agents()))
    return OldOutput(_unbuilt(command, left, current), is_guess=True)


def _shipped(
    command: Command,
    output: Output,
    job: Job,
    opened: frozenset[str] | None,
    current: tuple[str, ...],
    *,
    is_recovered: bool,
) -> OldOutput:
    """To copy all that it finds is to use it, here. Its own edits make nothing old."""
    found = command.may_read(output.watched) if is_recovered else opened or ()
    used = command.may_rest_on(output, output.not_rewritten(found, job.issued_at))
    return OldOutput(_unbuilt(command, used, current), is_unseen=is_recovered)


def _unbuilt(command: Command, used: set[str], current: Collection[str]) -> tuple[str, ...]:
    old = (path for path in used.difference(command.overwrites()) if not is_among(path, current))
    return tuple(sorted(old)[:_NAMED])


def _folders_written(survey: Survey, since: float) -> tuple[str, ...]:
    """A build that wrote only to `site` has not seen to `dist`. One that wrote among the sources may have."""
    files, since = survey.ignored_files().items(), since - USUAL_FILE_TIME_LAG
    written = (os.fsdecode(path) for path, status in files if status.st_ctime >= since)
    return tuple(sorted({path.split("/")[0] if "/" in path else "*" for path in filter(is_product, written)}))


def remove_unbuilt(workspaces: Surveyor, objects: Objects, task: StageTask) -> tuple[str, ...]:
    """Take from a merge's checkout what predates it: output that was copied, or stands in for an agent's."""
    place, writers = staging_of(task.source), written(objects, task.source)
    present = workspaces.survey(objects, place).ignored_files()
    # A tool that tags its folder as a cache, as Cargo does, would take long to make all of that again.
    everything = outside_tagged_caches(present) if "*" in task.unbuilt else {}
    removed: list[str] = []
    for raw in sorted(present):
        path, (by_agent, others) = os.fsdecode(raw), writers.get(raw, Writers())
        file = f"{place.root}/{path}"
        is_old = (by_agent or raw in everything) and is_built_code(place.root, path)
        if not others and (is_old or path in task.unbuilt or (by_agent and is_program(file))):
            os.unlink(file)
            removed.append(shown(raw))
    return tuple(removed[:_NAMED])
