"""What `graphx doctor` asks about Codex."""

import re
import subprocess
import tempfile
from contextlib import closing

from graphx.adapters.host.codex.installation import HOW_TO_INSTALL, OLDEST_VERSION, daemon_socket, find_codex
from graphx.adapters.host.codex.servers import Servers
from graphx.protocol.errors import GraphXError
from graphx.protocol.values import Failure, Record


class Diagnosis(Record, frozen=True):
    """Codex is ready for a run if there is no `problem`. Facts beyond a problem keep their default."""

    program: str | None = None
    version: str | None = None
    daemon: bool = False
    # True also if the configured provider needs no login.
    logged_in: bool = False
    problem: Failure | None = None


def diagnose() -> Diagnosis:
    """Calls no model, and leaves no thread or process behind."""
    program = version = None
    daemon = False
    with tempfile.TemporaryDirectory(prefix="graphx-") as folder:
        servers = Servers(folder)
        try:
            program = find_codex()
            version = _version(program)
            if tuple(map(int, version.split("."))) < OLDEST_VERSION:
                oldest = ".".join(map(str, OLDEST_VERSION))
                raise GraphXError("codex_too_old", f"Codex {version} is older than {oldest}; {HOW_TO_INSTALL}")
            with closing(servers.connect()) as connection:
                daemon = connection.server.socket == daemon_socket()
                connection.call("config/read", includeLayers=False)
                servers.require_login(connection)
        except GraphXError as error:
            return Diagnosis(program, version, daemon, problem=error.failure)
        finally:
            servers.stop()
    return Diagnosis(program, version, daemon, logged_in=True)


def _version(program: str) -> str:
    try:
        said = subprocess.check_output(
            [program, "--version"], stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT, timeout=20
        ).decode(errors="replace")
    except (OSError, subprocess.SubprocessError) as error:
        raise GraphXError("cannot_start", f"{program} does not run: {error}; {HOW_TO_INSTALL}") from error
    if found := re.search(r"^codex\S* (\d+\.\d+\.\d+)", said, re.MULTILINE):
        return found[1]
    raise GraphXError("cannot_start", f"{program} does not name its version as Codex does; {HOW_TO_INSTALL}")
