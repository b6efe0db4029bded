"""What the engine and the workspace tell each other about ignored files that were made from the sources."""

import re
from typing import Literal, Protocol

from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Record

type Writer = Literal["build", "set-up", "agent"]
# When a command is looked at: before it runs, or after, by the host that started it or by a later one.
type Stage = Literal["before", "after", "recovered"]

BUILD_TOOLS = r"make|ninja|cmake|meson|cargo|go|gradlew?|mvnw?|bazel|dotnet|tsc"
READS_NO_FILE = re.compile(
    r"(cd|set|export|exit|true|:|test|\[|echo|printf|seq|yes|date|sleep|uuidgen|mkdir|touch|rm|chmod)( |$)"
)
SENDS_NO_BUILD = re.compile(rf"(git|gh (pr|issue)) |{READS_NO_FILE.pattern}")
# These read only the files that they name.
FILTERS = {"cat", "cp", "head", "tail", "sort", "shuf", "uniq", "tee", "base64", "gzip", "gunzip"}
IF_IT_IS_DATA = "If a node wrote it and it is data, an id such as `setup_data` for that node prevents this"
# Not `bin` or `public`, which as often hold downloaded tools and uploads.
_BUILD_FOLDER = re.compile(r"(^|/)(_?build|dist|out|target|_?site|generated|\.next|\.nuxt|\.output)(/|$)")
_DEPENDENCIES = re.compile(r"(^|/)(vendor|third[-_]party|_?deps|external|site-packages|fixtures|testdata)/")
_NO_OUTPUT = re.compile(
    r"(^|/)(\.env[^/]*|Makefile|config\.(status|h))$|\.egg-info/|(\.(bak|orig|tmp|pid|tsbuildinfo)|~)$"
    r"|(^|/)\.?(cache|te?mp|logs?)/"
)
# What tools keep for themselves as they install, configure and test: hidden files, locks, caches and settings.
_TOOLS_OWN = re.compile(
    r"(^|/)(\.(?!gen|build|dist|out)|(Pods|bower_components|CMakeFiles|[^/]*[-_.]cache)/)"
    r"|(^|/)(CMakeCache\.txt|next-env\.d\.ts|_version\.py|examples\.txt|[^/]*[-.]lock(\.json|\.yaml|b)?)$"
    r"|\.(cache|pyc|gcda|gcno|prof(raw)?|cov|cover|mk|cmake|ninja|sock|swp)$|-(wal|shm|journal)$"
)
LIKE_A_REPORT = re.compile(
    r"(report|result|junit|coverage|lcov)[^/]*\.(xml|json|html|txt|csv|info)$|\.(log|tap|trx|sarif|out)$"
    r"|(^|/)(htmlcov|coverage|test-results|test-reports)/",
    re.IGNORECASE,
)
# Narrower: nobody gives these names to work of their own.
FROM_A_TEST_TOOL = re.compile(
    r"(^|/)(coverage\.(xml|json|lcov)|coverage-final\.json|junit\.xml|lcov\.info|clover\.xml)$"
    r"|(^|/)(htmlcov|lcov-report|\.nyc_output|coverage/tmp)/|(^|/)coverage/.*\.(html|css|png)$"
)


def is_product(path: str) -> bool:
    """Whether an ignored file may be a build's output."""
    return not (_NO_OUTPUT.search(path) or (LIKE_A_REPORT.search(path) and not path.endswith(".out")))


def in_build_folder(path: str) -> bool:
    """Such a file is output whoever made it. A dependency's own `dist` is not the project's."""
    return bool(_BUILD_FOLDER.search(path)) and not _DEPENDENCIES.search(path)


def is_leftover(path: str) -> bool:
    """Whether an agent's ignored file is a dependency or a tool's own, and so not made from the sources."""
    return bool(_TOOLS_OWN.search(path) or _DEPENDENCIES.search(path))


def build_folder_of(path: str) -> str | None:
    folder = _BUILD_FOLDER.search(path)
    return folder and path[: folder.end()].rstrip("/")


class OutputCheck(Record, frozen=True):
    """What a run knows of a workspace that has changed since its first tree, `base`."""

    base: str
    # Who last wrote an ignored file, or the files in a folder.
    writers: dict[str, Writer]
    # The scripts that builds ran, which name their output without using it.
    build_scripts: tuple[str, ...]
    # Globs of the output that a build tool has seen to since the last change.
    current: tuple[str, ...]
    # When any node last edited, and when an agent or a merge did, which outdates a build of the run's.
    edited_at: float
    reworked_at: float
    # When a command or function that neither builds nor formats did. That does so only in a tracked source.
    patched_at: float = 0.0
    stage: Stage = "after"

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
    # There is old output that it may have opened while no host watched.
    is_unseen: bool = False
    # It names none of `paths`, but nothing says that it will not read them.
    is_guess: bool = False

    def refuse_to_ship(self) -> None:
        if self.paths:
            raise GraphXError(
                "stale_build",
                f"it may read an agent's {self.describe()}" if self.is_guess else f"it uses {self.describe()}",
                "build that again or delete it and resume, or accept to go on with it as it is"
                if self.is_guess
                else f"build again and resume, or accept to ship it as it is. {IF_IT_IS_DATA}",
            )

    def describe(self) -> str:
        named = ", ".join(self.paths[:5]) + (" and more" if self.paths[5:] else "")
        return f"{named}, which git ignores and which is older than the last edit"
