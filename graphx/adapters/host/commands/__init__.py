"""Commands and verifiers, which outlive the host that started them."""

from graphx.adapters.host.commands.executor import CommandExecutor

__all__ = ["CommandExecutor"]
