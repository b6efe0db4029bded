import click

from graphx.interfaces.cli import options


@click.command("mcp", epilog=options.examples("mcp-inspector --cli graphx mcp --method tools/list"))
def command() -> None:
    """Serve GraphX's tools to an MCP client, on stdin and stdout.

    The client starts this command; `graphx setup` tells Codex how. It may be killed at any time, because runs
    have hosts of their own.
    """
    from graphx.interfaces.mcp.server import serve

    serve()
