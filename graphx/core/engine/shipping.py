"""Whether an external node would ship, or a success would rest on, a build that is older than an edit.

The workspace tells by file times which old output a command names. An external node may ship output that it
does not name, so it is also held to the output that the run itself made, and watched while it runs.
"""

from collections.abc import Sequence

from graphx.core.engine.builds import (
    calls_of,
    command_of,
    main_call,
    names_any,
    output_of,
    products_of,
    role_of,
)
from graphx.core.engine.engine import Engine
from graphx.core.engine.messages import Action, Ended
from graphx.core.engine.records import Attempt, Instance
from graphx.core.engine.reliance import reliance_of
from graphx.core.engine.reviews import look_of
from graphx.core.engine.scope import history, outwards
from graphx.core.engine.upstream import upstream
from graphx.core.kinds import KINDS
from graphx.core.kinds.commands import VerifierState
from graphx.protocol.execution import Exited, NeverStarted
from graphx.protocol.limits import USUAL_FILE_TIME_LAG
from graphx.protocol.masks import first
from graphx.protocol.output import SENDS_NO_BUILD, OutputCheck, Stage, is_product
from graphx.protocol.workspace import STAGING, DueBuild


class _SinceLastEdit:
    """What has run in a step's workspace since an agent or a merge last edited it."""

    def __init__(self, engine: Engine, step: Instance) -> None:
        root, top = step.scope.site.place.root, [*outwards(step)][-1].scope
        here = [each for each in history(top.instances.values()) if each.scope.site.place.root == root]
        edits = (each.state.edit for each in here if each.has_edited and not KINDS[each.kind].is_program)
        self.at = max((edit.at for edit in edits if edit), default=0.0)
        verifiers = [each for each, place in reliance_of(engine, step).verifiers if place == root]
        programs = (each for each in here if KINDS[each.kind].is_program and each.passed)
        ran = [*verifiers, *(each for each in programs if look_of(each).at >= self.at)]
        self.rewritten = {output_of(path) for each in ran for path in products_of(each)}
        self._scripts = [f" && {' && '.join(calls_of(each))} && " for each in (*ran, step)]

    def lacks(self, build: Instance) -> bool:
        """A build tool that finds all up to date writes nothing, so running its command again is enough."""
        call = f" && {main_call(build)} && "
        return look_of(build).at < self.at and not any(call in script for script in self._scripts)


def output_check(engine: Engine, attempt: Attempt, action: Action) -> OutputCheck | None:
    """A command is looked at after it has run, when it may have built. An external node is also before."""
    instance = engine.records.instances[attempt.path]
    site, is_external = engine.site(attempt.workspace), attempt.side_effect == "external"
    kind = KINDS[attempt.kind]
    if not (kind.is_program if is_external else kind.runs_command and action != "prepare"):
        return None
    # A person has judged what an ambiguous attempt did.
    if is_external and (instance.node.closing or action == "finish"):
        return None
    if not site.base or site.latest == site.base:
        return None
    if instance.scope.site.place.root != attempt.workspace and not _is_first_on_these_files(engine, attempt):
        return None
    if site.accepted_with_old_output == site.latest or "*" in site.current:
        return None
    stage: Stage = "before" if action == "prepare" else "after" if action == "start" else "recovered"
    return OutputCheck(
        site.base,
        site.writers,
        site.build_scripts,
        site.current,
        site.edited_at,
        site.reworked_at,
        site.patched_at,
        stage,
    )


def _is_first_on_these_files(engine: Engine, attempt: Attempt) -> bool:
    """Whether a merged verifier runs on files that were edited since the merge checked them."""
    if attempt.kind != "verifier" or attempt.workspace.endswith(STAGING):
        return False
    tree = engine.site(attempt.workspace).latest or ""
    return engine.records.places_passed(attempt.path, tree) <= {attempt.workspace}


def note_old_output(engine: Engine, attempt: Attempt, ended: Ended) -> None:
    """A build tool passes over what an edit does not concern, so its output is current whatever its time.

    One that failed or was stopped may have left anything.
    """
    instance, found = engine.records.instances[attempt.path], ended.old_output
    site = engine.site(attempt.workspace)
    if attempt.side_effect == "external":
        if found and not isinstance(ended.ending, NeverStarted):
            instance.state.old_output, instance.state.was_unwatched = found.paths, found.is_unseen
            note_shipped(engine, instance)
        return
    if found and found.current and isinstance(ended.ending, Exited) and ended.ending.code == 0:
        site.current = tuple(dict.fromkeys(site.current + found.current))
    if attempt.kind == "verifier":
        state = VerifierState.of(instance)
        if found or attempt.workspace in (state.ran_in, instance.scope.site.place.root):
            state.old_output = found.paths if found else ()
            state.ran_for, state.ran_in = (
                (attempt.owner, attempt.workspace) if state.old_output else (None, None)
            )


def note_shipped(engine: Engine, node: Instance) -> None:
    """A success need not wait for an external node, so the run keeps the list of those that it must see to."""
    state = engine.run.state
    if node.node.side_effect == "external" and node.state.old_output and node.path not in state.shipped_old:
        state.shipped_old += (node.path,)


def outdated_build(engine: Engine, step: Instance, tree: str) -> Instance | None:
    """To be asked once the step's verifiers hold on `tree`, as they may have built again."""
    builds = reliance_of(engine, step).builds
    if step.node.side_effect != "external" or not builds:
        return None
    since = _SinceLastEdit(engine, step)
    for build in builds:
        if look_of(build).tree != tree and since.lacks(build):
            old = [path for path in products_of(build) if output_of(path) not in since.rewritten]
            if old and _may_ship(step, build, old):
                return build
    return None


def due_builds(engine: Engine, step: Instance) -> tuple[DueBuild, ...]:
    """The builds of merged worktrees that a step may ship. Only the files tell if one has run since."""
    if step.node.side_effect != "external" or not (builds := reliance_of(engine, step).merged_builds):
        return ()
    since = _SinceLastEdit(engine, step)
    merged_at = since.at - USUAL_FILE_TIME_LAG
    return tuple(
        DueBuild(build.path, first(command_of(build), 200), _shipped(step, paths), merged_at)
        for build in builds
        if (paths := products_of(build) or _built_by_agents(build)) and since.lacks(build)
        if _may_ship(step, build, paths)
    )


def sample(paths: Sequence[str], most: int) -> tuple[str, ...]:
    """Some of the paths, from as many different outputs as possible."""
    firsts = {output_of(path): path for path in reversed(paths) if is_product(path)}
    return tuple(sorted(list(dict.fromkeys([*reversed(firsts.values()), *paths[:most]]))[:most]))


def _built_by_agents(build: Instance) -> list[str]:
    """The output of a build that had nothing to do, as an agent had run it already."""
    if role_of(build) != "build":
        return []
    agents = (
        each for each in upstream([build]) if KINDS[each.kind].is_agent and each.scope.site is build.scope.site
    )
    return [path for each in agents for path in products_of(each)]


def _shipped(step: Instance, paths: list[str]) -> tuple[str, ...]:
    named = [path for path in paths if names_any(step, [path])]
    return tuple(named or dict.fromkeys(map(output_of, paths)))


def _may_ship(step: Instance, build: Instance, paths: list[str]) -> bool:
    if names_any(step, {*paths, *map(output_of, paths)}):
        return True
    sends_no_build = (calls := calls_of(step)) and all(map(SENDS_NO_BUILD.match, calls))
    return not sends_no_build and role_of(build) == "build"
