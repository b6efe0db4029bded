"""What becomes of worktrees when their run has ended. In doubt, a worktree stays."""

from graphx.application.services import Services
from graphx.core.engine.records import Instance, Run
from graphx.core.engine.site import Site
from graphx.core.kinds.worktree import checkout_of
from graphx.protocol.branches import LANDING
from graphx.protocol.errors import GraphXError


def worktrees_of(run: Run, instances: list[Instance]) -> dict[str, Site]:
    """By node, outermost first. That of a run on a branch goes by its landing."""
    own = {LANDING: run.state.site} if run.state.site.destination else {}
    return own | {each.path: site for each in instances if (site := checkout_of(each))}


def reason_to_keep(services: Services, site: Site) -> str | None:
    try:
        return services.workspaces.reason_to_keep(site.place, (site.base, site.merged))
    except GraphXError as error:
        return error.message


def remove_if_merged(services: Services, site: Site) -> str | None:
    """Says why the worktree stays, if it does. The checkout in which its merge was checked goes either way."""
    try:
        services.workspaces.remove_staging(site.place)
        if reason := reason_to_keep(services, site):
            return reason
        services.workspaces.remove_worktree(site.place)
    except GraphXError as error:
        return error.message
    return None
