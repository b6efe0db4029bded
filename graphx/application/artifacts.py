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

_SHARED = "a node that runs again may have written the same artifact"


def folder_of(run: Run) -> str | None:
    """None while it is empty."""
    with suppress(OSError), os.scandir(run.state.artifacts) as entries:
        return run.state.artifacts if any(entries) else None
    return None


def plan_rerun(
    services: Services, old: Stored, new: Run, plan: Callable[[Stored, Collection[str]], Reuse]
) -> Reuse:
    """`plan` takes the old run and further nodes to redo."""
    if not old.run.state.artifacts:
        return plan(old, ())
    writers, old = services.artifacts(old.run.state.artifacts).writers(), _as_if(old, new)
    reuse, reasons = plan(old, ()), dict[str, str]()
    while True:
        # Those that follow such a node may read what it writes anew, though their keys stay the same.
        also = {path: reuse.redone[path] for each in writers for path in each if path in reuse.refreshed}
        # A file is dropped only with all who may have written it.
        mixed = (each for each in writers if not all(path in reuse.earlier for path in each))
        also |= {path: _SHARED for each in mixed for path in each if path in reuse.earlier}
        if also.keys() <= reasons.keys():
            return replace(reuse, redone=reuse.redone | reasons)
        reasons = also | reasons
        reuse = plan(old, list(reasons))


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
