"""Commands and verifiers, which outlive the host that started them.

The host (`executor`) turns a job into a request (`request`) and sends it to a supervisor, a small process that
it takes from a `pool`. The `supervisor` claims the turn's folder, runs the command and records how it ended.
Any host, this one or a later one, reads that through `journal`.
"""

from graphx.adapters.host.commands.executor import CommandExecutor

__all__ = ["CommandExecutor"]
