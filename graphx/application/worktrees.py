"""What becomes of worktrees when their run has ended."""

from graphx.application.services import Services
from graphx.core.engine.records import Instance
from graphx.protocol.errors import GraphXError


def remove_if_merged(services: Services, worktree: Instance) -> bool:
    """Remove a worktree that holds no unmerged work, and say whether it is gone. In doubt, it stays."""
    site = worktree.memo.site
    if site is None:
        return True
    try:
        unmerged = services.workspaces.measure(site.place).tree not in (site.base, site.merged)
    except GraphXError as error:
        unmerged = error.code != "workspace_missing"
    if unmerged:
        return False
    try:
        services.workspaces.remove_worktree(site.place)
    except GraphXError:
        return False
    return True
