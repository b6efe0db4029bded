"""What a run remembers of the values that its secrets have had, without the values.

It is one file in the run's private folder, written under the run's lock and before the commit that it is about.
In the store, it would let a reader guess at a weak secret that no row holds.
"""

import os

import msgspec

from graphx.application.services import Services
from graphx.protocol.fingerprints import Fingerprint
from graphx.protocol.values import Record


class History(Record, frozen=True):
    salt: bytes = msgspec.field(default_factory=lambda: os.urandom(16))
    # The name and check of each value with which the run, or one that it reruns, was changed.
    used: frozenset[tuple[str, str]] = frozenset()
    # Of those values, as a file may still hold any of them.
    fingerprints: frozenset[Fingerprint] = frozenset()
    # Those that are in its nodes' data, so that nobody has to read all results to know.
    in_data: frozenset[tuple[str, str]] = frozenset()


def read(services: Services, run: str) -> History:
    kept = services.logs.kept_history(services.hosts.files(run))
    return msgspec.json.decode(kept, type=History) if kept else History()


def write(services: Services, run: str, history: History) -> None:
    services.logs.keep_history(services.hosts.files(run), msgspec.json.encode(history))


def inherit(services: Services, old: str, rerun: str) -> None:
    if (history := read(services, old)).used:
        write(services, rerun, History(history.salt, history.used, history.fingerprints))
