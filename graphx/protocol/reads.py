"""What the engine and the workspace tell each other about reads of the user's checkout from a worktree."""

from typing import Literal, Protocol

from graphx.protocol.values import Record

# What a verifier is kept from: the checkout's code that differs from the worktree's, or also its listings.
type Hiding = Literal["nothing", "files", "names"]


class CheckoutReads(Record, frozen=True):
    """What anybody read of that code while a verifier ran."""

    # Full paths. One that ends in a slash is a folder that was listed.
    paths: tuple[str, ...] = ()
    # Why there is no telling, if there is none.
    unknown: str = ""
    # Whether it was hidden from the verifier, and the hidden paths that its log says it was refused.
    was_hidden: bool = False
    refused: tuple[str, ...] = ()


class CheckoutWatch(Protocol):
    def begin(self, hiding: Hiding) -> None:
        """Just before the turn starts. If the system can hide anything, this writes the job's `hidden`."""
        ...

    def stop(self) -> CheckoutReads: ...
