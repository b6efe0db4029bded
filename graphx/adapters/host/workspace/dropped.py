"""Bringing the packages in a merge's checkout in line with its manifests, so that no dropped one is found."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from glob import glob
from importlib.metadata import Distribution, distributions

from graphx.adapters.host.workspace.disk import folders_above, shown
from graphx.adapters.host.workspace.git import Stopper
from graphx.adapters.host.workspace.reinstalls import NPM_MANIFEST, Reinstall, asked_for
from graphx.adapters.host.workspace.repository import repository_at
from graphx.adapters.host.workspace.set_ups import Hidden, set_aside, untracked_packages
from graphx.adapters.host.workspace.snapshots import GitWorkspaces
from graphx.adapters.host.workspace.trees import Entry, Trees, is_unreadable
from graphx.protocol.project import is_manifest
from graphx.protocol.tasks import Job, StageTask
from graphx.protocol.workspace import staging_of

_NAME = re.compile(r"[a-z0-9][a-z0-9-]*")
_COMMENT = re.compile(r"(^|\s)#.*")


def follow_manifests(
    workspaces: GitWorkspaces, trees: Trees, job: Job, task: StageTask, merged: bytes, stopper: Stopper
) -> list[str]:
    """Returns the packages that went."""
    objects, place = trees.objects, staging_of(task.source)

    def read(entry: Entry | None) -> bytes:
        return objects.read(entry.oid) if entry and not is_unreadable(entry) else b""

    def other_manifests(tree: bytes) -> bytes:
        files = ((path, entry) for path, entry in trees.files(tree).items() if is_manifest(shown(path)))
        return b"\n".join(read(entry) for path, entry in files if not NPM_MANIFEST.search(path))

    base = objects.snapshot(task.base)
    changed = [
        path
        for path, (old, new) in trees.compare(base, merged).files.items()
        if is_manifest(shown(path)) and asked_for(path, read(old)) != asked_for(path, read(new))
    ]
    if not changed:
        return []
    folders, hidden = untracked_packages(workspaces, trees, place, merged), Hidden.of(objects, task.source)
    if hidden.set_up_at:
        # The others are deleted before the set-up runs again.
        folders &= folders_above(hidden.copies)
    checkout, gone = repository_at(os.fsencode(place.root)), list[str]()
    for folder in sorted(folders):
        if os.path.exists((environment := checkout.root + b"/" + folder) + b"/pyvenv.cfg"):
            names = _remove_dropped(environment, other_manifests(base), other_manifests(merged))
            gone += (f"{name} in {shown(folder)}" for name in names)
    if folders and (of_npm := list(filter(NPM_MANIFEST.search, changed))):
        gone += Reinstall(checkout, folders, workspaces.environment(place), job.log).follow(of_npm)
        stopper.end_processes()
        set_aside(workspaces, objects, place, merged, job.attempt)
    return gone


def _remove_dropped(environment: bytes, before: bytes, after: bytes) -> list[str]:
    """Remove and name what only the manifests' text `before` asked for, with what nothing else needs.

    No manifest says how a Python environment was installed, so nothing is installed there.
    """
    top, old, new = os.path.realpath(os.fsdecode(environment)), _plain(before), _plain(after)
    sites = [f"{top}/{site}" for site in glob("lib/*/site-packages", root_dir=top)]
    found = {_plain(it.metadata.get("Name", "").encode()): it for it in distributions(path=sites)}
    # The project's own package still requires what it did when it was installed.
    found = {
        name: it for name, it in found.items() if "dir_info" not in (it.read_text("direct_url.json") or "")
    }
    wanted = found.keys() & _NAME.findall(new)
    doubtful = _with_needs(found, set(_NAME.findall(old)) - wanted, old)
    unneeded = doubtful - _with_needs(found, wanted | (found.keys() - doubtful), new)
    dropped = sorted(unneeded | {name for name in wanted if _is_repinned(name, found[name], old, new)})
    for name in dropped:
        for file in found[name].files or ():
            folder, base = os.path.split(str(file.locate()))
            # A link may lead to the user's own environment.
            if (os.path.realpath(folder) + "/").startswith(top + "/"):
                with suppress(OSError):
                    os.unlink(f"{folder}/{base}")
                    # An empty folder could still be imported.
                    os.removedirs(folder)
    return dropped


def _is_repinned(name: str, installed: Distribution, old: str, new: str) -> bool:
    """Whether the work put another exact version in place of the one that is installed."""
    pin = re.compile(rf"(?<![\w-]){re.escape(name)}(?:\[[^]]*])? *== *([\w*-]+)")
    version, pins = _plain(installed.metadata.get("Version", "").encode()), pin.findall(new)
    return version in pin.findall(old) and bool(pins) and version not in pins and "*" not in "".join(pins)


def _plain(text: bytes) -> str:
    """Names as https://packaging.python.org/specifications/name-normalization has them."""
    return re.sub(r"[-_.]+", "-", _COMMENT.sub("", text.decode(errors="replace").lower()))


def _with_needs(found: Mapping[str, Distribution], names: Iterable[str], manifests: str) -> set[str]:
    pending, reached = list(names), set[str]()
    while pending:
        if (name := pending.pop()) in found and name not in reached:
            reached.add(name)
            for need in found[name].requires or ():
                if "extra" not in need.partition(";")[2] or f"{name}[" in manifests:
                    pending += _NAME.findall(_plain(need.encode()))[:1]
    return reached
