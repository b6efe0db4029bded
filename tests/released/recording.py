"""Stores as each release wrote them. `python -m tests.released.recording` records one with the present schema.

A recording is never changed afterwards. It holds a dump of the database, the runs' files, the snapshots and the
workspace, with its folder replaced by a placeholder so that it can be unpacked anywhere.
"""

import hashlib
import os
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from graphx.adapters.store.tables import SCHEMA_VERSION
from tests.support.product import Product

HERE = Path(__file__).parent
PLACEHOLDER = "@FOLDER@"

FINISHED = """
nodes:
  fix:
    type: loop
    max: 3
    nodes:
      add: {type: command, run: 'echo x >> count.txt'}
      tests: {type: verifier, run: '[ $(wc -l < count.txt) -ge 2 ]', settles: add}
  done: {type: terminal, outcome: success, needs: [fix], output: {rounds: "{{ fix.rounds }}"}}
"""
WAITING = """
inputs: {names: {type: array, items: {type: string}, default: [a, é]}}
nodes:
  tests: {type: verifier, run: 'echo checked >> $OUTSIDE/ledger'}
  each:
    type: map
    over: inputs.names
    needs: [tests]
    nodes:
      say: {type: command, sideEffect: none, run: [printf, "{{ item }}"]}
  m:
    type: machine
    needs: [each]
    start: count
    maxSteps: 9
    state: {n: {type: integer, default: 0, reduce: add}}
    nodes:
      count:
        type: gate
        condition: state.n < 9
        patch: {n: 1}
        next: [{when: state.n == 1, to: ask}, {to: end}]
      ask: {type: approval, prompt: "Go on?", next: count}
  done:
    type: terminal
    outcome: success
    needs: [m]
    output: {n: "{{ m.state.n }}", said: "{{ each.items[1].say.stdout }}"}
"""
AMBIGUOUS = """
nodes:
  edit:
    type: command
    run: 'echo first >> notes.txt; [ -e $OUTSIDE/go ] || kill -9 $$; echo second >> notes.txt'
  done: {type: terminal, outcome: success, needs: [edit]}
"""


def snapshots_of(product):
    return product.home / "snapshots" / hashlib.sha1(os.fsencode(product.repository)).hexdigest()[:20]


def record(product, archive):
    for name, text, code in (("finished", FINISHED, 0), ("waiting", WAITING, 4), ("ambiguous", AMBIGUOUS, 4)):
        product.cli("run", product.workflow(text, f"{name}.yaml"), code=code)
    with closing(sqlite3.connect(product.home / "graphx.db")) as database:
        dump = "\n".join(database.iterdump())
    (product.folder / "store.sql").write_text(dump.replace(str(product.folder), PLACEHOLDER))
    parts = {"store.sql": product.folder / "store.sql", "repository": product.repository}
    parts |= {"runs": product.home / "runs", "snapshots": snapshots_of(product)}
    with tarfile.open(archive, "x:gz") as tar:
        for name, path in parts.items():
            tar.add(path, name, filter=_portable)


def _portable(member):
    is_cache = "/scans/" in member.name or "/hooks/" in member.name
    return None if member.isfifo() or is_cache else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def unpack(product, archive):
    shutil.rmtree(product.repository)
    shutil.rmtree(product.home)
    with tarfile.open(archive) as tar:
        tar.extractall(product.folder, filter="data")
    snapshots_of(product).parent.mkdir(parents=True)
    (product.folder / "runs").rename(product.home / "runs")
    (product.folder / "snapshots").rename(snapshots_of(product))
    with closing(sqlite3.connect(product.home / "graphx.db")) as database:
        database.execute("PRAGMA journal_mode=WAL")
        database.executescript(
            (product.folder / "store.sql").read_text().replace(PLACEHOLDER, str(product.folder))
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(Product(folder)) as product:
        record(product, HERE / f"store-{SCHEMA_VERSION}.tar.gz")
