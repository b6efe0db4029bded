import os
import shutil
import sys
import sysconfig

import click

from graphx.adapters.files import codex_setup
from graphx.adapters.files.settings import home_folder
from graphx.interfaces.cli import options, output
from graphx.protocol.errors import GraphXError


@click.command("setup", epilog=options.examples("graphx setup", "graphx setup --env DEPLOY_TOKEN"))
@click.option(
    "--env",
    "names",
    multiple=True,
    metavar="NAME",
    help="An environment variable that runs started from Codex need, such as a secret. Only its name is saved.",
)
@options.json_option
def command(names: tuple[str, ...], as_json: bool) -> None:
    """Install the MCP server and the skill for Codex.

    This adds [mcp_servers.graphx] to Codex's config.toml, with the store that this command line uses, and
    leaves the rest of that file as it is. Run it again after you upgrade or move GraphX.
    """
    installed = codex_setup.install(_program(), home_folder(), names)
    if as_json:
        return output.print_json(installed)
    output.say(f"MCP server  {installed.config} ({'updated' if installed.config_changed else 'unchanged'})")
    output.say(f"Skill       {installed.skill} ({'updated' if installed.skill_changed else 'unchanged'})")
    for copy in installed.saved:
        output.say(f"            the file that was there is saved as {copy}")
    output.say(f"Store       {installed.store}")
    if installed.config_changed or installed.skill_changed:
        output.say("\nRestart Codex, then ask it: $graphx what can you run here?")
    return None


def _program() -> str:
    """Under `python -m graphx`, the first argument is no program that Codex could start."""
    program = shutil.which(sys.argv[0]) or shutil.which("graphx", path=sysconfig.get_path("scripts"))
    if program is None:
        raise GraphXError("usage", "this Python has no `graphx` program; run `graphx setup` by that name")
    return os.path.abspath(program)
