"""A checkout that knows what will run in it."""

from graphx.protocol.tasks import CheckoutTask, CommandTask


class CheckoutAhead(CheckoutTask, frozen=True, tag="checkout"):
    """`commands` are those of the worktree's body that are known before it starts, each with its node's id."""

    commands: tuple[tuple[str, CommandTask], ...] = ()
