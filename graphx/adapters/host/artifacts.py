"""A run's artifacts, with enough of their history to take back one node's share.

Whenever a turn ends, each file that has changed gets a version, which names the nodes that may have written
it. To take a node back is to drop the latest versions that are its alone. Beside the folder, where no sandbox
can write, are `history` (a line for each version), `versions/` (their contents) and `taken-back/`.
"""

import os
import shutil
import stat
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import pairwise
from urllib.parse import quote, unquote

from msgspec import DecodeError, json
from msgspec.structs import replace

from graphx.protocol.errors import GraphXError
from graphx.protocol.limits import ARTIFACT_VERSION_BYTES, LONGEST_FILE_TIME_LAG, SPARE_DISK_BYTES
from graphx.protocol.tasks import AgentTask, CommandTask, FunctionTask, Job
from graphx.protocol.values import Record
lazy from graphx.adapters.host.authorship import likeliest

# Between turns that follow each other faster than this, no person has edited a file.
_PAUSE = 0.05

type _Stamp = tuple[int, int, int]


class _Version(Record, frozen=True):
    # Quoted, as a file's name need not be text.
    name: str
    # Its place among the file's versions. It replaces any from there on.
    number: int
    # None if the file is gone.
    stamp: _Stamp | None
    # The nodes that may have written it. With none, a person did.
    writers: tuple[str, ...] = ()
    # Its name in `versions/`, unless the disk had no room for it or it could not be read.
    copy: str = ""

    @property
    def is_unsaved(self) -> bool:
        return bool(self.stamp and not self.copy)


class FileArtifacts:
    def __init__(self, folder: str) -> None:
        self._folder, self._beside = folder, os.path.dirname(folder)
        self._lock = threading.Lock()
        self._turns: dict[str, Job] = {}
        self._looked_at = 0.0
        # Nothing can be in a folder that this process made, until some turn knows where it is.
        self._is_new = self._is_known = False

    def open_turn(self, job: Job) -> None:
        if isinstance(job.task, CommandTask | AgentTask | FunctionTask):
            self._turns[job.attempt] = job

    def begin_afresh(self, job: Job) -> None:
        if self._looked_at and not self._history:
            return
        with self._working():
            self._make_folder()
            if time.monotonic() - self._looked_at > _PAUSE:
                self._note_changes(job.attempt)
            if job.turn == 1:
                self._take_back(job.path, f"before-{job.attempt}")

    def close_turn(self, job: Job, *, take_back: bool, knew_folder: bool) -> None:
        if knew_folder:
            self._is_known = True
        if self._is_untouched():
            self._turns.pop(job.attempt, None)
            return
        with self._working():
            self._make_folder()
            self._note_changes()
            # Under the lock, or the next look would count this turn among the writers.
            self._turns.pop(job.attempt, None)
            if take_back:
                self._take_back(job.path, job.attempt)

    def writers(self) -> set[tuple[str, ...]]:
        groups = {each.writers for versions in self._history.values() for each in versions}
        # Only its writers can make again a version that was not saved.
        pairs = (pair for versions in self._history.values() for pair in pairwise(versions))
        return groups | {old.writers + new.writers for old, new in pairs if old.is_unsaved and old.writers}

    def hand_on(self, folder: str, kept: Collection[str]) -> None:
        new = FileArtifacts(folder)
        with self._working():
            if os.path.isdir(self._folder):
                # A kept value may name it, so the rerun's host must not take it for a new one.
                new._make_folder()
            present = dict(self._files())
            for name in present.keys() | self._history.keys():
                versions = self._history.get(name, [])
                standing = _standing(versions, lambda path: path not in kept)
                is_edited = _stamp(present.get(name)) != (versions[-1].stamp if versions else None)
                source = f"{self._folder}/{name}" if name in present else None
                if is_edited or (standing != versions and standing and standing[-1].is_unsaved):
                    # What is left of a person's file is better than none.
                    standing = []
                elif standing != versions:
                    source = self._contents(standing)
                for each in standing:
                    if each.copy:
                        _copy(self._copy_of(each), new._copy_of(each))
                new._put(name, standing, source)

    @contextmanager
    def _working(self) -> Generator[None]:
        try:
            with self._lock:
                yield
        except OSError as error:
            cause = f"cannot keep track of the artifacts in {self._folder}: {error}"
            raise GraphXError("artifacts", cause, "make room there, or mend its permissions") from None

    @cached_property
    def _history(self) -> dict[str, list[_Version]]:
        history: dict[str, list[_Version]] = defaultdict(list)
        with suppress(FileNotFoundError), open(f"{self._beside}/history", "rb") as lines:
            for line in lines:
                # A crash may cut a line short.
                with suppress(DecodeError):
                    version = json.decode(line, type=_Version)
                    history[unquote(version.name, errors="surrogateescape")][version.number :] = [version]
        return history

    def _record(self, name: str, version: _Version) -> None:
        self._history[name][version.number :] = [version]
        os.makedirs(self._beside, 0o700, exist_ok=True)
        with open(f"{self._beside}/history", "ab") as lines:
            lines.write(b"\n" + json.encode(version))

    def _make_folder(self) -> None:
        """A new one is dated 0, so that one `stat` tells a run that never uses it."""
        if not os.path.isdir(self._folder):
            os.makedirs(self._folder, 0o700)
            os.utime(self._folder, (0, 0))
            self._is_new = not (self._looked_at or self._history)

    def _is_untouched(self) -> bool:
        if self._is_new and not self._is_known:
            return True
        try:
            return not (os.stat(self._folder).st_mtime or self._history)
        except OSError:
            return False

    def _files(self, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
        """No link is followed. Other nodes may be deleting what is listed."""
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            for entry in list(os.scandir(f"{self._folder}/{prefix}")):
                with suppress(FileNotFoundError):
                    if entry.is_dir(follow_symlinks=False):
                        yield from self._files(f"{prefix}{entry.name}/")
                    elif entry.is_symlink() or entry.is_file():
                        yield prefix + entry.name, entry.stat(follow_symlinks=False)

    def _note_changes(self, not_begun: str = "") -> None:
        present = dict(self._files())
        for name in present.keys() | self._history.keys():
            versions, status = self._history[name], present.get(name)
            if _stamp(status) == (versions[-1].stamp if versions else None):
                continue
            latest = (status.st_ctime if status else time.time()) + LONGEST_FILE_TIME_LAG
            turns = [job for job in [*self._turns.values()] if job.attempt != not_begun]
            writers = likeliest([job for job in turns if job.issued_at <= latest], name)
            paths = tuple(job.path for job in writers)
            # Nothing goes back to between two versions of the same writers, and a file may be large.
            outdone = versions[-1] if versions and versions[-1].writers == paths else None
            number = outdone.number if outdone else len(versions)
            version = _Version(_quoted(name), number, _stamp(status), paths, os.urandom(8).hex())
            self._record(name, version if self._save(name, status, version) else replace(version, copy=""))
            if outdone and outdone.copy:
                with suppress(FileNotFoundError):
                    os.unlink(self._copy_of(outdone))
        self._looked_at = time.monotonic()

    def _save(self, name: str, status: os.stat_result | None, version: _Version) -> bool:
        if status and (
            status.st_size <= ARTIFACT_VERSION_BYTES
            or status.st_size <= shutil.disk_usage(self._beside).free - SPARE_DISK_BYTES
        ):
            with suppress(FileNotFoundError, PermissionError):
                _copy(f"{self._folder}/{name}", self._copy_of(version))
                return True
        return False

    def _take_back(self, path: str, label: str) -> None:
        for name, versions in self._history.items():
            if not versions or versions[-1].writers != (path,):
                continue
            file = f"{self._folder}/{name}"
            # Someone has since put a link or a folder in its way, or is writing it now.
            if not self._is_direct(file) or _stamp(_status(file)) != versions[-1].stamp:
                continue
            standing = _standing(versions, path.__eq__)
            if standing and standing[-1].is_unsaved:
                raise GraphXError(
                    "artifacts",
                    f"cannot take back what {path} did to {self._folder}/{_quoted(name)}: "
                    "the disk had no room for its earlier version, or that could not be read",
                    "`graphx rerun` makes that file again; if it is your own, put it back first",
                )
            if versions[-1].stamp:
                aside = f"{self._beside}/taken-back/{label}/{name}"
                os.makedirs(os.path.dirname(aside), exist_ok=True)
                os.replace(file, aside)
            self._put(name, standing, self._contents(standing))

    def _is_direct(self, file: str) -> bool:
        folder = os.path.dirname(file)
        return os.path.realpath(folder) == os.path.realpath(self._folder) + folder.removeprefix(self._folder)

    def _put(self, name: str, versions: list[_Version], source: str | None) -> None:
        """Give a file that is absent the contents of `source`, and these versions as its history."""
        file = f"{self._folder}/{name}"
        # A file and a folder of one name cannot both come back.
        with suppress(FileExistsError, NotADirectoryError, IsADirectoryError):
            if source and self._is_direct(file):
                _copy(source, file)
        *earlier, last = versions or [_Version(_quoted(name), 0, None)]
        for each in earlier:
            self._record(name, each)
        if versions or not source:
            self._record(name, replace(last, stamp=_stamp(_status(file))))

    def _contents(self, versions: list[_Version]) -> str | None:
        return self._copy_of(versions[-1]) if versions and versions[-1].copy else None

    def _copy_of(self, version: _Version) -> str:
        return f"{self._beside}/versions/{version.copy}"


def _standing(versions: list[_Version], is_undone: Callable[[str], bool]) -> list[_Version]:
    """Without the latest versions that only undone nodes can have written."""
    count = len(versions)
    while count and (writers := versions[count - 1].writers) and all(map(is_undone, writers)):
        count -= 1
    return versions[:count]


def _status(file: str) -> os.stat_result | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.lstat(file)
    return None


def _stamp(status: os.stat_result | None) -> _Stamp | None:
    return status and (status.st_ctime_ns, status.st_size, stat.S_IFMT(status.st_mode))


def _quoted(name: str) -> str:
    return quote(name, errors="surrogateescape")


def _copy(old: str, new: str) -> None:
    os.makedirs(os.path.dirname(new), 0o700, exist_ok=True)
    shutil.copy2(old, new, follow_symlinks=False)
