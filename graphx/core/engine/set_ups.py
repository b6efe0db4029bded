"""A worktree's set-up runs again, so that a check sees what a fresh clone of the same files would.

In a merge's staging place it always does. In the worktree it does before a verifier, if the run has since
edited a manifest, or any file where the set-up also builds. The node that waits for it owns that attempt.
"""

import shlex

from graphx.core.engine.builds import installs, products_of
from graphx.core.engine.engine import Engine
from graphx.core.engine.lifecycle import children_of, succeed
from graphx.core.engine.records import Attempt, Instance
from graphx.core.engine.scope import history
from graphx.protocol.evidence import Evidence
from graphx.protocol.execution import Exited
from graphx.protocol.project import SET_UP, is_manifest
from graphx.protocol.tasks import Staged
from graphx.protocol.workspace import Clearing


def set_up_of(engine: Engine, root: str) -> Instance | None:
    """The one that has made this workspace usable."""
    if not engine.site(root).place.is_worktree:
        return None
    found = children_of(engine.worktrees.get(root, engine.root)).scopes[0].instances.get(SET_UP)
    return found if found and found.passed and found.scope.site.place.root == root else None


def due(engine: Engine, root: str) -> Instance | None:
    """The set-up, if it must run again before a verifier does."""
    if not (set_up := set_up_of(engine, root)):
        return None
    site = set_up.scope.site
    outdated_at = site.edited_at if products_of(set_up) else site.manifest_edited_at
    return set_up if outdated_at > site.set_up_at else None


def is_running(engine: Engine, set_up: Instance) -> bool:
    return any(each.path == set_up.path for each in engine.records.attempts.values())


def installs_afresh(staged: Staged) -> bool:
    """The work may have dropped a package, so the set-up installs anew, and so do the other commands."""
    return any(map(is_manifest, staged.files))


def clearing(set_up: Instance, staged: Staged | None) -> Clearing:
    if staged and installs_afresh(staged):
        return "own"
    here = (each for each in history(set_up.scope.instances.values()) if each.scope.site is set_up.scope.site)
    # Those packages are not the set-up's alone to make again.
    return "none" if any(installs(each) for each in here if each is not set_up) else "own"


def wake_waiting(engine: Engine) -> None:
    engine.schedule.agenda.extend(sorted(engine.schedule.executing, key=lambda each: each.path))


def say_no(engine: Engine, verifier: Instance, attempt: Attempt, ending: Exited, log_path: str) -> None:
    """Files that cannot be set up do not pass. As a verdict, that reaches the agent who can mend them."""
    assert attempt.before
    why, tree = f"{attempt.path} fails on these files (exit code {ending.code})", attempt.before.tree
    row = Evidence(
        verifier.path,
        "verifier",
        "failed",
        attempt.workspace,
        tree,
        engine.records.stamp,
        attempt.id,
        attempt.input,
        note=why,
    )
    engine.records.add_evidence(row)
    hint = f"Its whole log: graphx logs {engine.run.id} {shlex.quote(attempt.path)}"
    log = f"{ending.log}\n{why}: {attempt.input}\n{hint}"
    value = {"exitCode": ending.code, "timedOut": False, "log": log, "logPath": log_path, "revision": tree}
    succeed(engine, verifier, value, passed=False)
