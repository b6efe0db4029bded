"""What the engine and the workspace tell each other about ignored files that were made from the sources."""

import re
from typing import Literal, Protocol

from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Record

type Writer = Literal["build", "set-up", "agent"]

BUILD_TOOLS = r"make|ninja|cmake|meson|cargo|go|gradlew?|mvnw?|bazel|dotnet|tsc"
IF_IT_IS_DATA = "If a node wrote it and it is data, an id such as `setup_data` for that node prevents this"
# Not `bin` or `public`, which as often hold downloaded tools and uploads.
_BUILD_FOLDER = re.compile(r"(^|/)(_?build|dist|out|target|_?site|generated|\.next|\.nuxt|\.output)(/|$)")
_DEPENDENCIES = re.compile(r"(^|/)(vendor|third[-_]party|_?deps|external|site-packages|fixtures|testdata)/")
_NO_OUTPUT = re.compile(
    r"(^|/)(\.env[^/]*|Makefile|config\.(status|h))$|\.egg-info/|(\.bak|\.orig|\.tmp|\.pid|~)$"
    r"|(^|/)\.?(cache|te?mp|logs?)/"
)
LIKE_A_REPORT = re.compile(
    r"(report|result|junit|coverage|lcov)[^/]*\.(xml|json|html|txt|csv|info)$|\.(log|tap|trx|sarif|out)$"
    r"|(^|/)(htmlcov|coverage|test-results|test-reports)/",
    re.IGNORECASE,
)


def is_product(path: str) -> bool:
    """Whether an ignored file may be a build's output."""
    return not (_NO_OUTPUT.search(path) or (LIKE_A_REPORT.search(path) and not path.endswith(".out")))


def in_build_folder(path: str) -> bool:
    """Such a file is output whoever made it. A dependency's own `dist` is not the project's."""
    return bool(_BUILD_FOLDER.search(path)) and not _DEPENDENCIES.search(path)


class OutputCheck(Record, frozen=True):
    """What a run knows of a workspace that has changed since its first tree, `base`."""

    base: str
    # Who last wrote an ignored file, or the files in a folder.
    writers: dict[str, Writer]
    # The scripts that builds ran, which name their output without using it.
    build_scripts: tuple[str, ...]
    # Globs of the output that a build tool has seen to since the last change.
    current: tuple[str, ...]
    # When any node last edited, and when an agent or a merge did. Only those outdate a build of the run's.
    edited_at: float
    reworked_at: float

    def writer_of(self, path: str) -> Writer | None:
        while path and path not in self.writers:
            path = path.rpartition("/")[0]
        return self.writers.get(path)


class OutputWatch(Protocol):
    def stop(self) -> frozenset[str] | None:
        """The old output that was opened since the watch began, or None if that is not known."""
        ...


class OldOutput(Record, frozen=True):
    """The output that a command uses though it is older than an edit, and globs of what it builds."""

    paths: tuple[str, ...] = ()
    current: tuple[str, ...] = ()

    def refuse_to_ship(self) -> None:
        if self.paths:
            raise GraphXError(
                "stale_build",
                f"it uses {self.describe()}",
                f"build again and resume, or accept to ship it as it is. {IF_IT_IS_DATA}",
            )

    def describe(self) -> str:
        named = ", ".join(self.paths[:5]) + (" and more" if self.paths[5:] else "")
        return f"{named}, which git ignores and which is older than the last edit"
