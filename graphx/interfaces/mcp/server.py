"""The MCP server: tools and resources on the SDK's low-level server. It keeps nothing between calls."""

import importlib.metadata
import os
import signal

import anyio
import mcp_types as types
from mcp.server import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from graphx.adapters.files.packaged import packaged_folder
from graphx.core.suggest import suggest
from graphx.interfaces.mcp.catalogue import TOOLS, list_tools
from graphx.interfaces.mcp.stdio import serve_stdio
from graphx.wiring import ctrl_z_deferred

# Every Codex thread starts a server, and most never call it. They do not pay for the store and the engine.
lazy from graphx.interfaces.mcp.calls import call_tool

_RESOURCES = {
    "graphx://schema": (
        "The JSON Schema of a workflow file",
        "application/schema+json",
        packaged_folder("schemas") / "workflow.schema.json",
    ),
    "graphx://authoring": (
        "How to write a workflow",
        "text/markdown",
        packaged_folder("skills") / "graphx" / "references" / "authoring.md",
    ),
}
# Claude Code tells a server how to reach its session. A run outlives that, and its agents are no part of it.
_OF_CLAUDES_SESSION = (
    "CLAUDECODE", "AI_AGENT", "CLAUDE_PROJECT_DIR", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS", "CLAUDE_CODE_CHILD_NOTES_DIR",
    "CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN",
)  # fmt: skip


async def _list_tools(_: ServerRequestContext, __: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=list_tools())


async def _call_tool(
    context: ServerRequestContext, params: types.CallToolRequestParams
) -> types.CallToolResult | types.InputRequiredResult:
    if params.name not in TOOLS:
        hint = suggest(params.name, TOOLS, "")
        raise MCPError(types.INVALID_PARAMS, f"there is no tool {params.name!r:.80}; {hint}")
    return await call_tool(context, params)


async def _list_resources(_: ServerRequestContext, __: object) -> types.ListResourcesResult:
    resources = [
        types.Resource(uri=uri, name=path.name, description=description, mime_type=kind)
        for uri, (description, kind, path) in _RESOURCES.items()
    ]
    return types.ListResourcesResult(resources=resources)


async def _list_resource_templates(_: ServerRequestContext, __: object) -> types.ListResourceTemplatesResult:
    return types.ListResourceTemplatesResult(resource_templates=[])


async def _read_resource(
    _: ServerRequestContext, params: types.ReadResourceRequestParams
) -> types.ReadResourceResult:
    if params.uri not in _RESOURCES:
        raise MCPError(types.INVALID_PARAMS, f"there is no such resource; read {' or '.join(_RESOURCES)}")
    kind, path = _RESOURCES[params.uri][1:]
    contents = types.TextResourceContents(uri=params.uri, mime_type=kind, text=path.read_text("utf-8"))
    return types.ReadResourceResult(contents=[contents])


def serve() -> None:
    """Serve on stdin and stdout until the client closes them."""
    # There is nothing to tidy up, and Python would wait for the thread that reads stdin.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for name in _OF_CLAUDES_SESSION:
        os.environ.pop(name, None)
    server = Server(
        "graphx",
        version=importlib.metadata.version("graphx-executor"),
        on_list_tools=_list_tools,
        on_call_tool=_call_tool,
        on_list_resources=_list_resources,
        on_list_resource_templates=_list_resource_templates,
        on_read_resource=_read_resource,
    )
    with ctrl_z_deferred():
        anyio.run(serve_stdio, server)
