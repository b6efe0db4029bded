"""What a project says once, in `.graphx/config.toml`, about how a fresh checkout becomes usable."""

from graphx.protocol.values import Record

CONFIG = ".graphx/config.toml"
# The id of the node that runs a worktree's set-up. No id in a workflow file has a hyphen.
SET_UP = "set-up"
# An input of this name whose default is empty takes the project's `test`.
TEST_INPUT = "test_command"


class Project(Record, frozen=True, omit_defaults=True):
    """A command is a shell script if it is text, and else a program with its arguments."""

    setup: tuple[str, ...] | str = ""
    test: tuple[str, ...] | str = ""
    # Globs from the top of the workspace.
    copy: tuple[str, ...] = ()
    # The folder that holds `.graphx`, from the run's directory. Both commands run there.
    folder: str = "."
