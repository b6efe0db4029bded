"""The undos of a run that stand. They are kept with its files, so `gc` removes both together."""

import msgspec

from graphx.application.services import Services
from graphx.protocol.errors import GraphXError, StoreError
from graphx.protocol.undo import BranchMove, Delta
from graphx.protocol.values import Record


class Entry(Record, frozen=True):
    """It is stored before the first write, and dropped once a redo has made its last."""

    path: str | None
    # The attempts whose changes it took back.
    attempts: tuple[str, ...]
    # For each verifier's attempt of which it took back some files, a snapshot with the others.
    rests: dict[str, str]
    # What it wrote, by workspace.
    writes: dict[str, Delta]
    branch: BranchMove | None
    at: float
    # False while it, or its redo, is under way.
    is_whole: bool = False
    # What it said it had to leave.
    notes: tuple[str, ...] = ()


def entries_of(services: Services, run: str) -> list[Entry]:
    folder = services.hosts.files(run)
    try:
        kept = services.logs.kept_undos(folder)
        return [] if kept is None else msgspec.json.decode(kept, type=list[Entry])
    except (msgspec.DecodeError, UnicodeDecodeError, OSError) as error:
        cause = f"the list of undos in {folder} cannot be read: {error}"
        raise GraphXError("undo_damaged", cause, "delete the file `undos` there to forget them") from None


def keep_entries(services: Services, run: str, entries: list[Entry]) -> None:
    folder = services.hosts.files(run)
    try:
        services.logs.keep_undos(folder, msgspec.json.encode(entries))
    except OSError as error:
        raise StoreError(
            "store_unwritable", f"cannot write to {folder}: {error.strerror}", "fix that and try again"
        ) from None
