"""`make bench`, or `python -m benchmarks [GROUP]...`: prints the table in docs/performance.md.

Data goes under TMPDIR, which should be a real disk. BENCH_ROUNDS is how many turns each entrant gets (5).
"""

import sys

from benchmarks.agents import agents
from benchmarks.commands import commands
from benchmarks.growing import growing
from benchmarks.history import history, items
from benchmarks.measuring import row
from benchmarks.reviewing import reviewing
from benchmarks.serving import serving, waiting
from benchmarks.steps import growth, steps
from benchmarks.workspaces import workspaces
from benchmarks.worktrees import worktrees

GROUPS = {
    each.__name__: each
    for each in (
        worktrees,
        growing,
        reviewing,
        steps,
        growth,
        commands,
        agents,
        serving,
        waiting,
        workspaces,
        history,
        items,
    )
}

if unknown := set(sys.argv[1:]) - GROUPS.keys():
    sys.exit(f"there is no group {unknown.pop()}; choose from {', '.join(GROUPS)}")
row("Work", "GraphX", "Beside", "Ratio", "Goal")
print("|---|---|---|---|---|")
for name in sys.argv[1:] or GROUPS:
    GROUPS[name]()
