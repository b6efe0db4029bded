"""Keeping track of what the run's own nodes changed."""

from graphx.core.engine.records import Edit, Instance
from graphx.core.engine.scope import outwards
from graphx.core.engine.state import RunState
from graphx.core.kinds import KINDS
from graphx.core.kinds.blocks import SubWorkflowMemo


def note_edit(state: RunState, instance: Instance, edit: Edit) -> None:
    """Tell the sub-workflows and the workspaces around a node of its edit."""
    instance.memo.edit = edit
    for each in outwards(instance):
        site, memo = each.scope.site, each.memo
        if isinstance(memo, SubWorkflowMemo) and site.place.root == edit.root and not memo.base:
            memo.base = edit.before
        if instance.has_edited:
            site.edited_at = max(site.edited_at, edit.at)
            if KINDS[instance.kind].is_agent:
                site.agent_edited_at = max(site.agent_edited_at, edit.at)
