"""The tracked files that commit hooks consist of. Work that changes them must also pass them as they were."""

import json
import os
import stat
from collections.abc import Collection
from contextlib import suppress

from pathspec import GitIgnoreSpec

from graphx.adapters.host.workspace.commits import GITLINK, CommitMaker, RepositoryBlobs, Updates
from graphx.adapters.host.workspace.disk import read_if_present, shown
from graphx.adapters.host.workspace.hooks import Hooks, InstalledHooks
from graphx.adapters.host.workspace.trees import Entry
from graphx.protocol.hook_files import HOOK_FILES
from graphx.protocol.workspace import describe_paths

_HOOK_FILES = GitIgnoreSpec.from_lines(HOOK_FILES.split())
_PACKAGE_KEYS = ("lint-staged", "husky", "simple-git-hooks", "commitlint")


def earlier_hooks(committer: CommitMaker, installed: InstalledHooks, tree: str, base: str = "") -> Updates:
    """What gives a tree the hooks of `base` again, but for the changes that the user has made too."""
    blobs, folder = RepositoryBlobs(committer.git), os.path.relpath(installed.folder, installed.root) + b"/"

    def is_hook_change(path: bytes, old: Entry, new: Entry | None) -> bool:
        if os.path.basename(path) == b"package.json":
            return _hook_settings(blobs.read(old.oid)) != _hook_settings(blobs.read(new.oid) if new else b"")
        return path.startswith(folder) or _HOOK_FILES.match_file(os.fsdecode(path))

    def user_has(file: bytes, entry: Entry | None) -> bool:
        if not (entry and os.path.isfile(file)):
            return not (entry or os.path.lexists(file))
        is_same_mode = not (os.stat(file).st_mode ^ entry.mode) & stat.S_IXUSR
        return is_same_mode and read_if_present(file) == blobs.read(entry.oid)

    return {
        path: old
        for path, (old, new) in committer.change_to(tree, base).items()
        if old and GITLINK not in (old.mode, new and new.mode) and is_hook_change(path, old, new)
        if not user_has(installed.root + b"/" + path, new)
    }


def as_they_were(hooks: Hooks, earlier: Collection[bytes]) -> Hooks:
    """With a refusal that says which hooks these are."""
    if not earlier:
        return hooks
    named = describe_paths(sorted(map(shown, earlier)))
    return hooks._replace(
        subject=f"{hooks.subject} with {named} as it was",
        fix=f"if that change is meant, make it in your own checkout too and rerun; if not, {hooks.fix}",
    )


def _hook_settings(package: bytes) -> dict[str, object]:
    with suppress(ValueError, TypeError):
        settings = json.loads(package)
        return {key: settings[key] for key in _PACKAGE_KEYS if key in settings}
    return {}
