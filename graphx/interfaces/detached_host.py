"""A detached host, run as a module with the home and a run's id. Its output goes to the run's host.log."""

import os
import sys
lazy from contextlib import closing

from graphx.adapters.host.presence import FileHosts
lazy from graphx.protocol.errors import GraphXError
lazy from graphx.wiring import open_client


def main(home: str, run: str) -> None:
    # The lock comes before the slow imports, because whoever launched this waits for stdout to close.
    host_lock = FileHosts(home).claim(run)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if host_lock is None:
        return

    try:
        with closing(open_client(home)) as client:
            client.host(run, host_lock)
    except GraphXError as error:
        sys.exit(f"{error.code}: {error.message}")


if __name__ == "__main__":
    main(*sys.argv[1:])
