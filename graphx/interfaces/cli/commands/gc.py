import click

from graphx.application.tidying import tidy
from graphx.interfaces.cli import options, output
from graphx.protocol.durations import parse_duration


@click.command("gc", epilog=options.examples("graphx gc --dry-run", "graphx gc --older-than 7d"))
@click.option(
    "--older-than", default="30d", metavar="DURATION", help="How long ago a run must have ended (30d)."
)
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@options.json_option
def command(older_than: str, dry_run: bool, as_json: bool) -> None:
    """Remove old runs, with their logs, snapshots and worktrees.

    A run that has not ended stays, and so does one whose worktree holds unmerged work or cannot be saved.
    """
    tidied = tidy(options.open_services(), parse_duration(older_than), dry_run=dry_run)
    if as_json:
        output.print_json(tidied)
        return
    count = f"{len(tidied.removed)} run{'s' * (len(tidied.removed) != 1)} that ended over {older_than} ago"
    freed = f", and {tidied.snapshot_bytes / 2**20:.1f} MB of snapshots" if tidied.snapshot_bytes else ""
    output.say(f"Would remove {count}." if dry_run else f"Removed {count}{freed}.")
    for run, roots in tidied.kept.items():
        output.say(f"Run {run} stays for its worktrees. To let it go, delete:")
        output.say("\n".join(f"  {root}\n    Kept because {tidied.reasons[root]}" for root in roots))
