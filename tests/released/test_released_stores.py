"""What a release stored opens, whole, and its unfinished runs go on."""

import pytest

from graphx.adapters.store.tables import SCHEMA_VERSION
from graphx.protocol.decisions import Answer, Resolve
from tests.released.recording import HERE, unpack

ARCHIVES = sorted(HERE.glob("store-*.tar.gz"))


def test_the_present_schema_has_a_recording():
    assert HERE / f"store-{SCHEMA_VERSION}.tar.gz" in ARCHIVES, "run `python -m tests.released.recording`"


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_finished_waiting_and_ambiguous_runs_open_and_resume(product, local, archive):
    unpack(product, archive)
    runs = {each["workflow"]: each for each in product.json("runs")}
    statuses = {name: each["status"] for name, each in runs.items()}
    assert statuses == {"finished": "succeeded", "waiting": "waiting", "ambiguous": "ambiguous"}
    finished, waiting, ambiguous = (runs[name]["run"] for name in ("finished", "waiting", "ambiguous"))

    assert local.report(finished)["output"] == {"rounds": 2}
    assert "+x\n+x" in local.diff(finished)
    verdicts = product.sql("SELECT path, verdict FROM v_evidence WHERE run = ? ORDER BY seq", finished)
    assert verdicts == [("fix[1]/tests", "failed"), ("fix[2]/tests", "passed")]
    assert product.sql("SELECT DISTINCT json_extract(memo, '$.site.branch') FROM runs") == [("main",)]

    assert product.sql("SELECT run, path FROM v_leases") == [(ambiguous, "edit")]
    (product.outside / "go").touch()
    assert local.decide(ambiguous, Resolve("edit", "restore"))["outcome"] == "success"
    assert (product.repository / "notes.txt").read_text() == "first\nsecond\n"

    assert local.decide(waiting, Answer("m[2]/ask", True))["output"] == {"n": 2, "said": "é"}
    # The other run changed the tree, so the stored verifier ran again.
    assert (product.outside / "ledger").read_text() == "checked\n"
