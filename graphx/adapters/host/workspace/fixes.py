"""Showing a change to commit hooks, and taking back what they staged.

Their checkout also has the user's uncommitted work, which a `git add --all` in a hook must not commit.
"""

from graphx.adapters.host.workspace.commits import (
    GITLINK,
    CommitMaker,
    RepositoryBlobs,
    Updates,
    builds_on_uncommitted,
    index_listing,
)
from graphx.adapters.host.workspace.files import Files
from graphx.adapters.host.workspace.git import as_fields
from graphx.adapters.host.workspace.repository import Repository
from graphx.adapters.host.workspace.trees import Trees, as_file


def stage_in(checkout: Repository, tree: str, branch: str) -> None:
    """Leave a checkout as `git commit` would find it. Hooks ask for the branch, and its refs are copies."""
    if branch:
        checkout.git("symbolic-ref", "HEAD", branch)
    checkout.git("read-tree", "--reset", "-i", tree)
    checkout.git("update-index", "-q", "--ignore-submodules", "--refresh", allow=[1])


def with_fixes(
    trees: Trees, committer: CommitMaker, checkout: Repository, merged: bytes, tree: str
) -> tuple[bytes, str]:
    """The merged snapshot and the commit's tree, each with what the hooks staged in `checkout`."""
    drafted, staged = committer.listing(tree), index_listing(checkout.git)
    differing = drafted.items() ^ staged.items()
    paths = {path for path, _ in differing} - {path for path, entry in differing if entry.mode == GITLINK}
    if not paths:
        return merged, tree
    # The files before the hooks and after them, in the repository's form.
    was = committer.stored({path: as_file(trees.at(merged, path)) for path in paths}, merged)
    files = Files(trees.objects, checkout.root)
    now = committer.stored({path: files.entry(path) for path in paths}, merged)
    committed = committer.listing(committer.head_tree)

    fixes: Updates = {}
    lagging: list[bytes] = []
    for path in paths:
        if entry := staged.get(path):
            RepositoryBlobs(committer.git).add(RepositoryBlobs(checkout.git).read(entry.oid))
        if was[path] == drafted.get(path):
            # The file is to be what was staged, unless the hook only kept its change out of the commit.
            if entry not in (None, now[path], committed.get(path)):
                lagging.append(path)
        elif entry == now[path] or committer.merge(drafted.get(path), entry, was[path]) == (entry, True):
            # The hook staged the user's lines too, and only its own belong in the commit.
            entry, is_clean = committer.merge(was[path], drafted.get(path), entry)
            if not is_clean:
                raise builds_on_uncommitted([path])
        fixes[path] = entry
    checkout.git("checkout-index", "--force", "-z", "--stdin", stdin=as_fields(lagging))
    return Files(trees.objects, checkout.root).saved_over(merged, paths), committer.tree_with(fixes, tree)
