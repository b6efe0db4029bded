"""The folder through which a turn that outlives its host meets any host, present or later.

Commands, Codex and ACP agents all use it. The *worker* is whoever does the turn's work: a command's supervisor,
an ACP turn's process, or for Codex the host that talks to its server. The folder is `<files>.<turn>/`:

    version   the version of this layout, written before anything else
    job       what the turn was asked to do, written by the host before it starts
    claim     made exclusively: as a file by the worker, before any work, or as a directory by a host that
              revokes the turn. Whoever comes second stands down, so a turn starts at most once
    events    what the worker reports, a line each
    inbox     messages to the worker, a line each: a kind, then a space and a body if it has one. The sender
              also wakes the worker, which ignores kinds that it does not know
    question  what an agent asked with `ask_user`: the question, and a NUL before each choice
    heard     the numbers of the guidance that an ACP agent took into the turn, a line each
    unheard   the prompt, if an ACP agent dropped it with an error. The next turn repeats it
    result    what the work gave: a command's stdout, or an ACP agent's ending. Codex keeps its own
    ending    the turn's ending with its secrets sealed, if `result` or the log had to be masked

Nothing is on the disk until `sync`, so after a restart of the machine a missing file proves nothing.

The command supervisor imports this module while a host waits for it, so it imports almost nothing.
"""

import os

from graphx.adapters.host.durable import sync
lazy from graphx.protocol.errors import StoreError

VERSION = 2
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND


def append(path: str, data: bytes, flags: int = 0) -> None:
    file = os.open(path, _APPEND | flags, 0o600)
    try:
        write_all(file, data)
    finally:
        os.close(file)


def write_all(file: int, data: bytes) -> None:
    while data:
        data = data[os.write(file, data) :]


class TurnFolder:
    _STOP = "stop"

    def __init__(self, files: str, turn: int) -> None:
        self.path = os.path.abspath(f"{files}.{turn}")

    def file(self, name: str) -> str:
        return f"{self.path}/{name}"

    def exists(self) -> bool:
        return os.path.isdir(self.path)

    def make(self) -> None:
        try:
            os.mkdir(self.path, 0o700)
        except FileExistsError:
            return
        append(self.file("version"), b"%d\n" % VERSION)

    def check_version(self) -> None:
        """A folder with no version holds no work yet, or lost that file in a restart."""
        version = (self.read("version") or b"").strip()
        if version.isdigit() and int(version) > VERSION:
            found = f"its folder has version {int(version)}, and this one knows {VERSION}"
            raise StoreError(
                "store_newer", f"a later GraphX began the turn in {self.path}: {found}", "upgrade GraphX"
            )

    def read(self, name: str) -> bytes | None:
        try:
            with open(self.file(name), "rb", buffering=0) as file:
                return file.readall()
        except FileNotFoundError, NotADirectoryError, IsADirectoryError:
            return None

    def lines(self, name: str) -> list[str]:
        """A last line without its end was cut short, and is left out."""
        return (self.read(name) or b"").decode(errors="replace").split("\n")[:-1]

    def claim(self, content: bytes = b"") -> bool:
        """For the worker: compete for the turn, and say whether the work may begin."""
        try:
            append(self.file("claim"), content, os.O_EXCL)
        except FileExistsError:
            return False
        return True

    def revoke(self) -> bool:
        """For a host: compete for the turn. True if it has not begun in this boot, and now never will."""
        try:
            os.mkdir(self.file("claim"), 0o700)
        except FileExistsError:
            return not self.is_claimed()
        return True

    def is_claimed(self) -> bool:
        return os.path.isfile(self.file("claim"))

    def record(self, event: str) -> None:
        append(self.file("events"), f"{event}\n".encode(errors="replace"))

    def post(self, message: str) -> None:
        append(self.file("inbox"), f"{message}\n".encode())

    def ask_to_stop(self) -> None:
        self.post(self._STOP)

    def is_asked_to_stop(self) -> bool:
        return self._STOP in self.lines("inbox")

    def sync(self) -> None:
        """Make all that the folder holds outlast a restart of the machine."""
        for path in filter(os.path.isfile, map(self.file, os.listdir(self.path))):
            sync(os.fsencode(path))
        sync(os.fsencode(self.path))
        sync(os.fsencode(os.path.dirname(self.path)), device=True)


class FirstLayout(TurnFolder):
    """A turn that GraphX 0.1 began, whose worker may still be running.

    It has no folder, version or job. Its files are `<files>.<turn>.<suffix>`, and `suffixes` gives those that
    differ from their names in a folder.
    """

    COMMAND = {"events": "status", "inbox": "status", "result": "value"}
    CODEX = {"claim": "codex", "events": "codex", "inbox": "codex"}
    # Its process reads no inbox: to be woken is to be asked to stop.
    ACP = {"wake": "cancel"}

    _STOP = "stopped"

    def __init__(self, files: str, turn: int, suffixes: dict[str, str]) -> None:
        super().__init__(files, turn)
        self._suffixes = suffixes

    def file(self, name: str) -> str:
        return f"{self.path}.{self._suffixes.get(name, name)}"


def find_turn(files: str, turn: int, first_suffixes: dict[str, str]) -> TurnFolder:
    """A turn that this host has not started. If it has no files yet, it gets a folder in which to revoke it."""
    folder = TurnFolder(files, turn)
    if folder.exists():
        folder.check_version()
        return folder
    first = FirstLayout(files, turn, first_suffixes)
    try:
        # A worker of the first layout may be about to claim it, and knows nothing of folders.
        if not first.revoke():
            return first
        folder.make()
    except OSError:
        # As on a full disk, where no worker can claim it either. The caller must still be able to stop it.
        pass
    return folder


def turn_as_left(files: str, turn: int) -> TurnFolder:
    """As `find_turn`, but it makes nothing, and does not know the names that differ by kind of work."""
    folder = TurnFolder(files, turn)
    return folder if folder.exists() else FirstLayout(files, turn, {})


def latest_turn(files: str) -> TurnFolder:
    turn = 1
    while TurnFolder(files, turn + 1).exists():
        turn += 1
    return TurnFolder(files, turn)


def result_files(files: str) -> list[str]:
    """Where each turn of an attempt may have left its words. Turns are counted from 1, without gaps."""
    found: list[str] = []
    turn = 1
    while (each := turn_as_left(files, turn)).exists() or os.path.lexists(each.file("claim")):
        found += [each.file("result"), FirstLayout(files, turn, FirstLayout.COMMAND).file("result")]
        found += [each.file("question"), each.file("unheard")]
        turn += 1
    return found
