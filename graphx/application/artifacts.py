"""What a rerun makes of the old run's artifacts, and what a report says of a run's."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import json
from msgspec.structs import replace

from graphx.application.services import Services
from graphx.core.engine.changes import Stored
from graphx.core.engine.records import Run
from graphx.protocol.values import Json

if TYPE_CHECKING:
    from graphx.core.engine.reuse import Reuse


def folder_of(run: Run) -> str | None:
    """None while it is empty."""
    with suppress(OSError), os.scandir(run.state.artifacts) as entries:
        return run.state.artifacts if any(entries) else None
    return None


def plan_rerun(
    services: Services, old: Stored, new: Run, plan: Callable[[Stored, Collection[str]], "Reuse"]
) -> "Reuse":
    """`plan` takes the old run and further nodes to redo."""
    if not old.run.state.artifacts:
        return plan(old, ())
    writers, old = services.artifacts(old.run.state.artifacts).writers(), _as_if(old, new)
    first = plan(old, ())
    # Those that follow such a node may read what it writes anew, though their keys stay the same.
    if not (stale := [path for path in first.refreshed if path in writers]):
        return first
    second = plan(old, stale)
    return replace(second, redone=second.redone | {path: first.redone[path] for path in stale})


def hand_on(services: Services, old: Run, new: Run, kept: Collection[str]) -> None:
    if old.state.artifacts:
        services.artifacts(old.state.artifacts).hand_on(new.state.artifacts, kept)


def _as_if(old: Stored, new: Run) -> Stored:
    """The old run as if it had had the new one's id and folder, so that these alone redo nothing."""
    before, after = (json.encode(each.state.artifacts)[1:-1] for each in (old.run, new))

    def moved(value: Json) -> Json:
        text = json.encode(value)
        return json.decode(text.replace(before, after)) if before in text else value

    for each in old.instances:
        each.value = moved(each.value)
        if latest := each.state.latest:
            each.state.latest = replace(latest, value=moved(latest.value))
    state = replace(old.run.state, artifacts=new.state.artifacts)
    return replace(old, run=replace(old.run, id=new.id, state=state))
