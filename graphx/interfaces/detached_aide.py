"""A run's timer or notifier, run as a module with the home, the run's id and that role."""

import os
import sys
lazy from contextlib import closing

from graphx.adapters.host.aides import FileAides
lazy from graphx.protocol.errors import GraphXError
lazy from graphx.wiring import open_client


def main(home: str, run: str, role: str) -> None:
    # Before the slow imports, so that a second one leaves at once.
    if (lock := FileAides(home).claim(run, role)) is None:
        return

    try:
        with closing(open_client(home)) as client:
            client.aid(run, role, lock)
    except GraphXError as error:
        sys.exit(f"{error.code}: {error.message}")
    # A service that hangs has left a thread behind, which Python would wait for.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
