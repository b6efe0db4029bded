"""What a run has noted about one workspace."""

from graphx.core.engine.tracking import StoredState
from graphx.protocol.branches import Branch
from graphx.protocol.output import Writer
from graphx.protocol.workspace import Place


class Site(StoredState):
    """A workspace as the run knows it: its first tree, its latest, and the one last merged from it."""

    PARTS = ("staging",)

    place: Place
    base: str | None = None
    latest: str | None = None
    merged: str | None = None
    # Where others changed it while a mutation waited: each time, the tree that was left and the one found.
    gaps: tuple[tuple[str, str], ...] = ()
    # How often it has changed: from outside the run, and by the run's own nodes other than merges.
    outside: int = 0
    edits: int = 0
    # When any node and when an agent last changed it or a worktree of it, and whether one wrote ignored files.
    edited_at: float = 0.0
    agent_edited_at: float = 0.0
    agent_wrote_ignored: bool = False
    # What agents compiled there, which is no part of the work.
    left_out: tuple[str, ...] = ()
    # When a node last changed a file that says what to install, and when the set-up last ran.
    manifest_edited_at: float = 0.0
    set_up_at: float = 0.0
    # Whether a command or a function wrote ignored files there.
    has_builds: bool = False
    # As in `OutputCheck`.
    writers: dict[str, Writer] = {}
    build_scripts: tuple[str, ...] = ()
    reworked_at: float = 0.0
    patched_at: float = 0.0
    # `OldOutput.current` of all commands since the last change, and the tree for which a person accepted more.
    current: tuple[str, ...] = ()
    accepted_with_old_output: str | None = None
    # The branch that a commit is for. Only the run's own nodes move it.
    branch: str | None = None
    # A worktree: where its merge is checked.
    staging: Site | None = None
    # The worktree of a run on a branch: where its work goes.
    destination: Branch | None = None
