"""Commands that set GraphX up and look after it."""

import os
import shutil
import sys
import sysconfig

import click
lazy from click.shell_completion import get_completion_class

from graphx.adapters.files.settings import home_folder
from graphx.interfaces.cli import exits, options, output
from graphx.protocol.durations import parse_duration
from graphx.protocol.errors import GraphXError
lazy from graphx.adapters.files import claude_setup, codex_setup
lazy from graphx.interfaces.cli.checkup import check_everything
lazy from graphx.interfaces.mcp.server import serve


@click.command(
    "setup",
    epilog=options.examples("graphx setup", "graphx setup --env DEPLOY_TOKEN", "graphx setup --for claude"),
)
@click.option(
    "--for",
    "controller",
    type=click.Choice(["codex", "claude"]),
    default="codex",
    help="The program that is to drive runs (codex).",
)
@click.option(
    "--env",
    "names",
    multiple=True,
    metavar="NAME",
    help="An environment variable that runs started from Codex need, such as a secret. Only its name is saved.",
)
@options.json_option
def setup(controller: str, names: tuple[str, ...], as_json: bool) -> None:
    """Install the MCP server and the skill for Codex or Claude Code.

    This adds the server to Codex's config.toml or to .claude.json, with the store that this command line
    uses, and leaves the rest of that file as it is. Run it again after you upgrade or move GraphX.
    """
    is_claude = controller == "claude"
    installed = (claude_setup if is_claude else codex_setup).install(_program(), home_folder(), names)
    if as_json:
        return output.print_json(installed)
    output.say(f"MCP server  {installed.config} ({'updated' if installed.config_changed else 'unchanged'})")
    output.say(f"Skill       {installed.skill} ({'updated' if installed.skill_changed else 'unchanged'})")
    for copy in installed.saved:
        output.say(f"            the file that was there is saved as {copy}")
    output.say(f"Store       {installed.store}")
    if is_claude and names:
        output.say("\n--env is not needed: Claude Code passes on all that is set where you start it.")
    if installed.config_changed or installed.skill_changed:
        program, skill = ("Claude Code", "/graphx") if is_claude else ("Codex", "$graphx")
        output.say(f"\nRestart {program}, then ask it: {skill} what can you run here?")
    return None


def _program() -> str:
    """Under `python -m graphx`, the first argument is no program that Codex could start."""
    program = shutil.which(sys.argv[0]) or shutil.which("graphx", path=sysconfig.get_path("scripts"))
    if program is None:
        raise GraphXError("usage", "this Python has no `graphx` program", "run `graphx setup` by that name")
    return os.path.abspath(program)


@click.command("mcp", epilog=options.examples("mcp-inspector --cli graphx mcp --method tools/list"))
def mcp() -> None:
    """Serve GraphX's tools to an MCP client, on stdin and stdout.

    The client starts this command; `graphx setup` tells Codex how. It may be killed at any time, because runs
    have hosts of their own.
    """
    serve()


@click.command("doctor", epilog=options.examples("graphx doctor", "graphx doctor --json"))
@options.json_option
def doctor(as_json: bool) -> int:
    """Check git, Codex, its login, other agents, the MCP server, the skill, the store and the leases.

    It changes nothing and calls no model. Exits with 1 if something needs mending.
    """
    findings = check_everything()
    healthy = not any(each.fix for each in findings)
    if as_json:
        output.print_json({"ok": healthy, "checks": findings})
    for each in () if as_json else findings:
        mark = ("✗ ", "red") if each.fix else ("✓ ", "green")
        output.show([[mark, (f"{each.name}: ", "bold"), each.message]])
        output.show(["    ", (line, "cyan")] for line in (each.fix or "").splitlines())
    return exits.SUCCESS if healthy else exits.FAILURE


@click.command("gc", epilog=options.examples("graphx gc --dry-run", "graphx gc --older-than 7d"))
@click.option(
    "--older-than", default="30d", metavar="DURATION", help="How long ago a run must have ended (30d)."
)
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@options.json_option
def gc(older_than: str, dry_run: bool, as_json: bool) -> None:
    """Remove old runs, with their logs, snapshots and worktrees.

    A run that has not ended stays, and so does one whose worktree holds unmerged work or cannot be saved.
    """
    tidied = options.open_client().gc(parse_duration(older_than), dry_run=dry_run)
    if as_json:
        output.print_json(tidied)
        return
    count = f"{len(tidied.removed)} run{'s' * (len(tidied.removed) != 1)} that ended over {older_than} ago"
    freed = f", and {tidied.snapshot_bytes / 2**20:.1f} MB of snapshots" if tidied.snapshot_bytes else ""
    output.say(f"Would remove {count}." if dry_run else f"Removed {count}{freed}.")
    for run, roots in tidied.kept.items():
        output.say(f"Run {run} stays for its worktrees. To let it go, delete:")
        output.say("\n".join(f"  {root}\n    Kept because {tidied.reasons[root]}" for root in roots))


@click.command(
    "completion",
    epilog=options.examples(
        'eval "$(graphx completion bash)"    # in ~/.bashrc',
        'eval "$(graphx completion zsh)"     # in ~/.zshrc',
        "graphx completion fish > ~/.config/fish/completions/graphx.fish",
    ),
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands, run ids, node paths, workflow names and inputs."""
    script = get_completion_class(shell)
    assert script
    root = click.get_current_context().find_root().command
    output.write(script(root, {}, "graphx", "_GRAPHX_COMPLETE").source())
