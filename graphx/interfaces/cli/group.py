"""The table of commands. A command's module is imported only when that command is used."""

from importlib import import_module

import click
lazy from click.shell_completion import CompletionItem

from graphx.core.suggest import closest
from graphx.interfaces.cli.options import examples

# By the section's module in `commands`, and its title.
SECTIONS = {
    ("writing", "Write workflows"): {
        "init": "Create a starter workflow with a test.",
        "list": "Show the workflows that run by name, with their inputs.",
        "validate": "Check a workflow, and list what it would execute.",
        "test": "Run a workflow's test cases, executing nothing.",
        "graph": "Draw a workflow or a run as Mermaid.",
    },
    ("running", "Run them"): {
        "run": "Start a workflow and follow it.",
        "resume": "Go on with a run, or watch one that is going.",
        "rerun": "Start a run again, keeping the results that still hold.",
        "pause": "Start nothing new in a run until it is resumed.",
        "cancel": "Stop a run and all its work.",
    },
    ("looking", "Look at runs"): {
        "status": "Show where a run stands and what it needs.",
        "runs": "List recent runs.",
        "logs": "Print a node's log.",
        "diff": "Show what a run or a node changed.",
        "ui": "Serve a web page of runs.",
    },
    ("deciding", "Decide"): {
        "approve": "Say yes to an approval.",
        "reject": "Say no to an approval.",
        "tell": "Answer an agent's question, or give it guidance.",
        "resolve": "Decide what becomes of an ambiguous or blocked node.",
        "recover": "Bring back files that a run put aside.",
        "undo": "Take back what a run or a node changed.",
    },
    ("attesting", "Vouch for a commit"): {
        "receipt": "Print what checked a run's work, and who approved it.",
        "verify": "Check a commit against its receipt.",
    },
    ("upkeep", "Set up and look after"): {
        "setup": "Install the MCP server and the skill for Codex.",
        "mcp": "Serve MCP on stdio.",
        "doctor": "Check the installation, and say how to mend it.",
        "gc": "Remove old runs, logs, snapshots and worktrees.",
        "completion": "Print a shell's completion script.",
    },
}
COMMANDS = {name: summary for section in SECTIONS.values() for name, summary in section.items()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            if error.option_name not in ("--json", "-C", "--directory"):
                raise
            ctx.fail(f"{error.option_name} goes after the command.")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for (module, _), section in SECTIONS.items():
            if cmd_name in section:
                commands = import_module(f"graphx.interfaces.cli.commands.{module}")
                return getattr(commands, "list_" if cmd_name == "list" else cmd_name)
        if not ctx.resilient_parsing and (guess := closest(cmd_name, COMMANDS)):
            ctx.fail(f"No such command {cmd_name!r}. Did you mean {guess!r}?")
        return None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for (_, title), section in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [CompletionItem(name, help=COMMANDS[name]) for name in COMMANDS if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples("graphx init", "graphx run review -i task='Add a --verbose flag'", "graphx status"),
)
@click.version_option(package_name="graphx-executor", message="graphx %(version)s")
def graphx() -> None:
    """A strict, durable task-graph executor for coding agents."""
