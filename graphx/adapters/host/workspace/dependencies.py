"""Dependency folders, `node_modules` and Python environments: telling a hand edit in one from an install.

A wheel's RECORD and conda's records have the hash of each file that was installed. npm and its like keep no
such list, but they write a package in one go, its `package.json` included, and write a marker when all is done.
"""

import csv
import os
import re
from base64 import urlsafe_b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from glob import glob
from hashlib import algorithms_guaranteed, new, sha1
from itertools import pairwise

from msgspec import DecodeError, Struct, field, json

from graphx.adapters.host.workspace.disk import ABSENT, parents, read_if_present
from graphx.adapters.host.workspace.rules import CACHES, NEVER, Rules

# Files by their paths in the workspace. None stands for one that was deleted.
type Touched = Mapping[bytes, os.stat_result | None]

_MODULES, _ENVIRONMENT, _MANIFEST = b"node_modules", b"pyvenv.cfg", b"package.json"
_CONDA, _SITES = b"conda-meta", b"lib*/*/site-packages"
# Of npm, pnpm, and Yarn 1 and later.
_MARKERS = (b".package-lock.json", b".modules.yaml", b".pnpm/lock.yaml", b".yarn-integrity", b".yarn-state.yml")
# Any other hidden name in `node_modules` is some tool's cache or state.
_HOLD_PACKAGES = (b".bin", b".pnpm", b".store", b".bun")
_PACKAGE = re.compile(rb"(?:.*/)?node_modules/(?:@[^/]+/)?[^/.@][^/]*(?=/)(?!.*/node_modules/)", re.DOTALL)
_BUILDS_ITSELF = re.compile(rb'"(?:(?:pre|post)?install|gypfile)"\s*:')
_PATCHED = re.compile(
    rb"^diff --git a/.* b/(.+?)\r?\n(?:(?:new|old) .*\n)*(?:index \w+\.\.(\w+))?", re.MULTILINE
)
# What virtualenv and setuptools put among the packages with no RECORD.
_UNRECORDED = re.compile(
    rb"/(?:_virtualenv\.(?:py|pth)|easy-install\.pth)$|\.(?:egg(?:-link|-info)?|dist-info)(?:/|$)|/conda-meta/"
)
# A script of the project's that may change packages in ways of its own.
_POSTINSTALL = re.compile(rb'"postinstall"\s*:\s*"(?![^"]*(?:patch|husky))')
# Stands for a file that was installed and deleted with no listing in between.
UNKNOWN_FILE = b"/(a file that was just installed)"
_SECOND = 1_000_000_000
# How long it may take to make an empty environment, and how long an installer may pause within one package.
_MAKING, _PAUSE = 60 * _SECOND, 10 * _SECOND
# So few files, with nothing else written this long before or after them, are unlike an install.
_FEW, _QUIET = 20, _SECOND // 4


def dependency_folders(rules: Rules, scanned: Iterable[bytes], left_out: Iterable[bytes]) -> list[bytes]:
    """Those in the `scanned` directories or at or below the paths `left_out`."""
    found: set[bytes] = set()
    pending = [*left_out, *(prefix + name for prefix in scanned for name in (_MODULES, b".venv"))]
    while pending:
        path = pending.pop()
        folder, name = rules.root + b"/" + path, os.path.basename(path)
        if name in NEVER or path in rules.private or not os.path.isdir(folder) or os.path.islink(folder):
            continue
        if name == _MODULES or os.path.isfile(folder + b"/" + _ENVIRONMENT):
            found.add(path)
        elif name not in CACHES:
            pending += (path + b"/" + entry.name for entry in _entries(folder) if entry.is_dir())
    return sorted(path for path in found if found.isdisjoint(parents(path)))


def files_in(root: bytes, folder: bytes) -> dict[bytes, os.stat_result]:
    """The files and links of a dependency folder, less the caches that tools keep there."""
    found: dict[bytes, os.stat_result] = {}
    pending = _tops(root, folder)
    while pending:
        inner = pending.pop()
        hides_caches = inner == folder or inner.endswith(b"/" + _MODULES)
        for entry in _entries(root + b"/" + inner):
            name = entry.name
            if hides_caches and name.startswith(b".") and name not in _HOLD_PACKAGES + _MARKERS:
                continue
            if not entry.is_dir(follow_symlinks=False):
                with suppress(*ABSENT, PermissionError):
                    found[inner + b"/" + name] = entry.stat(follow_symlinks=False)
            elif name not in (b"__pycache__", b".cache"):
                pending.append(inner + b"/" + name)
    return found


def _tops(root: bytes, folder: bytes) -> list[bytes]:
    """Conda's base also has its downloads and the other environments, and the user's base has anything."""
    place = root + b"/" + folder
    if os.path.isdir(place + b"/" + _CONDA):
        names = (each.name for each in _entries(place) if each.is_dir(follow_symlinks=False))
        return [folder + b"/" + name for name in names if name not in (b"pkgs", b"envs", b"conda-bld", b"var")]
    if os.path.basename(folder) == _MODULES or os.path.lexists(place + b"/" + _ENVIRONMENT):
        return [folder]
    return [folder + b"/" + name for name in glob(_SITES, root_dir=place)]


def is_in_package(path: bytes) -> bool:
    return bool(_PACKAGE.match(path))


def is_marker(path: bytes) -> bool:
    return path.endswith(_MARKERS)


def identity_of(root: bytes, folder: bytes) -> bytes:
    """Changes when a dependency folder is deleted, emptied or installed afresh."""
    place = root + b"/" + folder
    witnesses = [_ENVIRONMENT, *glob(b"*/" + _MANIFEST, root_dir=place)]
    found = [(each.st_mtime_ns, each.st_ino) for name in witnesses if (each := _status(place + b"/" + name))]
    return sha1(repr((min(found, default=None), bool(_entries(place)))).encode()).digest()


def edited_by_hand(root: bytes, folder: bytes, touched: Touched) -> list[bytes]:
    """Those of the `touched` files in `folder` that no installer left as they are."""
    if os.path.basename(folder) == _MODULES:
        return sorted(_Modules(root, folder, touched).edits())
    return sorted(_environment_edits(root, folder, touched))


def written_apart(files: Mapping[bytes, os.stat_result]) -> Iterator[bytes]:
    """Files of npm packages that were written on their own, as an edit is even if an install soon follows."""
    bursts: list[list[bytes]] = []
    began, last = dict[bytes, int](), float("-inf")
    for at, path in sorted((status.st_mtime_ns, path) for path, status in files.items()):
        if at - last > _QUIET:
            bursts.append([])
        bursts[-1].append(path)
        last = at
    for number, burst in enumerate(bursts):
        for path in burst:
            if (
                (found := _PACKAGE.match(path))
                and began.setdefault(found[0], number) < number
                and len(burst) <= _FEW
            ):
                yield path


def patched_on_install(root: bytes, folder: bytes) -> dict[bytes, bool]:
    """The files that a project patches as patch-package does, and whether each is as its patch leaves it."""
    prefix, patched = folder.removesuffix(_MODULES), dict[bytes, bool]()
    project = root + b"/" + prefix
    if re.search(rb'"(?:postinstall|prepare)"\s*:', read_if_present(project + _MANIFEST)):
        for name in glob(b"patches/**/*.patch", root_dir=project, recursive=True):
            for path, result in _PATCHED.findall(read_if_present(project + name)):
                content = read_if_present(project + path)
                blob = sha1(b"blob %d\0%s" % (len(content), content)).hexdigest().encode()
                is_gone = not os.path.lexists(project + path) and not result.strip(b"0")
                patched[prefix + path] = patched.get(prefix + path) or is_gone or blob.startswith(result)
    return patched


class _Modules:
    def __init__(self, root: bytes, folder: bytes, touched: Touched) -> None:
        self._root, self._folder, self._touched = root + b"/", folder, touched
        self._has_installed = any(folder + b"/" + name in touched for name in _MARKERS)
        # In a monorepo only the top has a marker.
        projects = [root + b"/" + each for each in (*parents(folder), b"")]
        markers = (_status(b"/".join((each, _MODULES, name))) for each in projects for name in _MARKERS)
        self._installed_at: float = max((each.st_mtime_ns for each in markers if each), default=0)
        # Bun writes none.
        if not self._installed_at and any(glob(b"bun.lock*", root_dir=each) for each in projects):
            self._installed_at = float("inf")

    def edits(self) -> Iterator[bytes]:
        packages = defaultdict[bytes, list[bytes]](list)
        for path in self._touched:
            if not path.endswith(_MARKERS):
                packages[found[0] if (found := _PACKAGE.match(path)) else b""].append(path)
        patched = patched_on_install(self._root[:-1], self._folder)
        manifest = read_if_present(self._root + self._folder.removesuffix(_MODULES) + _MANIFEST)
        has_script = bool(_POSTINSTALL.search(manifest))
        for package, paths in packages.items():
            for path in self._edits_in(package, paths):
                if not (
                    patched.get(path) or ((has_script or path in patched) and self._came_with_install(path))
                ):
                    yield path
            if package and self._has_installed and not (has_script or patched):
                yield from self._deletions_in(package, paths)

    def _deletions_in(self, package: bytes, paths: list[bytes]) -> Iterator[bytes]:
        """A directory that changed after the install, though nothing in it did, has lost a file."""
        if not all(map(self._touched.get, paths)):
            return
        for folder in {package, *(path.rpartition(b"/")[0] for path in paths)}:
            if (status := _status(self._root + folder)) and status.st_mtime_ns > self._installed_at:
                inside = filter(None, (_status(entry.path) for entry in _entries(self._root + folder)))
                is_explained = any(each.st_mtime_ns > self._installed_at for each in inside)
                if not is_explained and not self._builds_itself(package):
                    yield folder + UNKNOWN_FILE

    def _came_with_install(self, path: bytes) -> bool:
        """Whether a script that follows the install may have written it."""
        return self._has_installed and self._written_at(path) - self._installed_at < _PAUSE

    def _edits_in(self, package: bytes, paths: list[bytes]) -> list[bytes]:
        if not package:
            later = (path for path in paths if self._written_at(path) > self._installed_at)
            return [path for path in later if not self._is_shim(path)]
        last_written = self._last_written(package, paths)
        edits = [path for path in paths if self._written_at(path) > last_written]
        if edits and self._builds_itself(package):
            later = (path for path in edits if self._written_at(path) > self._installed_at)
            return [path for path in later if not path.startswith(package + b"/build/")]
        return edits

    def _last_written(self, package: bytes, paths: list[bytes]) -> float:
        """When an installer was done with a package."""
        if package + b"/" + _MANIFEST not in self._touched or not self._installed_at:
            return float("-inf")
        # A hard link has the time at which some other project first installed that file.
        statuses = filter(None, map(self._touched.get, paths))
        times = sorted(it.st_mtime_ns for it in statuses if it.st_nlink == 1)
        pauses = (before for before, after in pairwise(times) if after - before > _PAUSE)
        return min(next(pauses, self._installed_at), self._installed_at)

    def _written_at(self, path: bytes) -> int:
        """For a deleted file, when its directory changed. That tells nothing in a folder of packages."""
        if status := self._touched[path]:
            return status.st_mtime_ns
        if self._has_installed:
            inside = (each for each in parents(path) if _PACKAGE.match(each + b"/"))
        else:
            inside = parents(path)
        status = next(filter(None, (_status(self._root + each) for each in inside)), None)
        return status.st_mtime_ns if status else 0

    def _is_shim(self, path: bytes) -> bool:
        """pnpm may write the scripts in `.bin` after its markers."""
        return self._came_with_install(path) and b"basedir=$(dirname" in read_if_present(self._root + path)

    def _builds_itself(self, package: bytes) -> bool:
        manifest = read_if_present(self._root + package + b"/" + _MANIFEST)
        return bool(_BUILDS_ITSELF.search(manifest)) or os.path.exists(self._root + package + b"/binding.gyp")


def _environment_edits(root: bytes, folder: bytes, touched: Touched) -> Iterator[bytes]:
    made = _status(b"/".join((root, folder, _ENVIRONMENT)))
    installed, altered = set[bytes](), set[bytes]()
    has_uninstalled = any(_UNRECORDED.search(path) for path, status in touched.items() if not status)
    for record, files in _records(root, folder):
        written = touched.get(record)
        # When pip replaces a package of conda's, conda's record stays.
        is_outdated = has_uninstalled and record.endswith(b".json")
        for path, digest, size in files:
            if status := touched.get(path):
                is_old = written and status.st_mtime_ns <= written.st_mtime_ns and size == str(status.st_size)
                (installed if is_old or _has_digest(root + b"/" + path, digest) else altered).add(path)
            elif not is_outdated and (path in touched or (written and _is_missing(root, folder, path))):
                altered.add(path)
    # Two packages may install the same file.
    yield from altered - installed
    legacy = _installed_from_eggs(root, folder)
    for path in touched.keys() - installed - altered - legacy:
        status = touched[path]
        if _UNRECORDED.search(path) or (not status and has_uninstalled):
            continue
        is_late = made and status and status.st_mtime_ns > made.st_mtime_ns + _MAKING
        if b"/site-packages/" in path or is_late:
            yield path


def _is_missing(root: bytes, folder: bytes, path: bytes) -> bool:
    is_listed = path.startswith(folder + b"/") and not path.endswith(b".pyc")
    return is_listed and not os.path.lexists(root + b"/" + path)


class _CondaFile(Struct):
    path: str = field(name="_path")
    path_type: str = ""
    prefix_placeholder: str | None = None
    sha256: str | None = None
    sha256_in_prefix: str | None = None
    size_in_bytes: int | None = None

    @property
    def digest(self) -> str:
        """`sha256` is of the file before conda wrote the environment's path into it."""
        known = self.sha256_in_prefix or (not self.prefix_placeholder and self.sha256)
        return f"sha256={known}" if known and self.path_type != "softlink" else ""


class _CondaFiles(Struct):
    paths: list[_CondaFile] = []


class _CondaRecord(Struct):
    paths_data: _CondaFiles = field(default_factory=_CondaFiles)


def _records(root: bytes, folder: bytes) -> Iterator[tuple[bytes, list[tuple[bytes, str, str]]]]:
    """Each package's record, and the path, hash and size of its files."""
    place, of_conda = root + b"/" + folder + b"/", set[bytes]()
    for name in glob(_CONDA + b"/*.json", root_dir=place):
        with suppress(DecodeError):
            listed = json.decode(read_if_present(place + name), type=_CondaRecord).paths_data.paths
            files = [(folder + b"/" + os.fsencode(it.path), it.digest, str(it.size_in_bytes)) for it in listed]
            of_conda.update(
                path
                for path, digest, _ in files
                if path.endswith(b"/RECORD") and _has_digest(root + b"/" + path, digest)
            )
            yield folder + b"/" + name, files
    for name in glob(_SITES + b"/*.dist-info/RECORD", root_dir=place):
        record, site = folder + b"/" + name, folder + b"/" + name.rsplit(b"/", 2)[0]
        # The RECORD in a package of conda's tells what its build had, and not what was installed.
        if record not in of_conda and not os.path.islink(place + name.partition(b"/")[0]):
            yield record, list(_recorded(root + b"/" + record, site))


def _recorded(record: bytes, site: bytes) -> Iterator[tuple[bytes, str, str]]:
    """Each file's path, hash and size: https://packaging.python.org/specifications/recording-installed-packages"""
    with suppress(csv.Error):
        for row in csv.reader(os.fsdecode(read_if_present(record)).splitlines()):
            if len(row) == 3:
                yield os.path.normpath(site + b"/" + os.fsencode(row[0])), row[1], row[2]


def _installed_from_eggs(root: bytes, folder: bytes) -> set[bytes]:
    lists = glob(b"lib/*/site-packages/*.egg-info/installed-files.txt", root_dir=root + b"/" + folder)
    return {
        os.path.normpath(b"/".join((folder, os.path.dirname(name), line)))
        for name in lists
        for line in read_if_present(b"/".join((root, folder, name))).splitlines()
    }


def _has_digest(file: bytes, recorded: str) -> bool:
    algorithm, _, digest = recorded.partition("=")
    if algorithm not in algorithms_guaranteed or algorithm.startswith("shake"):
        return True
    found = new(algorithm, read_if_present(file))
    return digest.rstrip("=") in (urlsafe_b64encode(found.digest()).rstrip(b"=").decode(), found.hexdigest())


def _entries(folder: bytes) -> list[os.DirEntry[bytes]]:
    with suppress(*ABSENT, PermissionError):
        return list(os.scandir(folder))
    return []


def _status(path: bytes) -> os.stat_result | None:
    with suppress(*ABSENT, PermissionError):
        return os.lstat(path)
    return None
