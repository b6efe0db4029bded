"""What a project says once, in `.graphx/config.toml`, about how a fresh checkout becomes usable."""

import re

from graphx.protocol.values import Record

CONFIG = ".graphx/config.toml"
# The id of the node that runs a worktree's set-up. No id in a workflow file has a hyphen.
SET_UP = "set-up"
# An input of this name whose default is empty takes the project's `test`.
TEST_INPUT = "test_command"
_MANIFEST = re.compile(
    r"(^|/)(package\.json|npm-shrinkwrap\.json|pnpm-workspace\.yaml|deno\.jsonc?|\.npmrc|\.yarnrc(\.yml)?"
    r"|pyproject\.toml|setup\.(py|cfg)|Pipfile|environment\.ya?ml|requirements/[^/]+"
    r"|[^/]*(requirements|constraints)[^/]*\.(txt|in)|Cargo\.toml|go\.(mod|sum|work)|Gemfile|composer\.json"
    r"|mix\.exs|pubspec\.yaml|pom\.xml|[^/]+(\.(gemspec|gradle|gradle\.kts|csproj|lockb?)|[.-]lock\.(json|yaml)))$"
)


def is_manifest(path: str) -> bool:
    """Whether a file says which packages to install. A lock file does."""
    return bool(_MANIFEST.search(path))


class Project(Record, frozen=True, omit_defaults=True):
    """A command is a shell script if it is text, and else a program with its arguments."""

    setup: tuple[str, ...] | str = ""
    test: tuple[str, ...] | str = ""
    # Globs from the top of the workspace.
    copy: tuple[str, ...] = ()
    # The folder that holds `.graphx`, from the run's directory. Both commands run there.
    folder: str = "."
