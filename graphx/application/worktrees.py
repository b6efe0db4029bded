"""What becomes of worktrees when their run has ended."""

from graphx.application.services import Services
from graphx.core.engine.records import Site
from graphx.protocol.errors import GraphXError


def holds_unmerged_work(services: Services, site: Site) -> bool:
    """In doubt, it does."""
    try:
        return services.workspaces.measure(site.place).tree not in (site.base, site.merged)
    except GraphXError as error:
        return error.code != "workspace_missing"


def remove_if_merged(services: Services, site: Site) -> bool:
    """Says whether the worktree is gone."""
    if holds_unmerged_work(services, site):
        return False
    try:
        services.workspaces.remove_worktree(site.place)
    except GraphXError:
        return False
    return True
