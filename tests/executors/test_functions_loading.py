"""Modules with one name, beside workflows that run in one process."""

import sys
import uuid

import pytest

from graphx.adapters.host.functions.loading import load
from graphx.protocol.errors import GraphXError
from tests.support.repository import write_files


@pytest.fixture
def second(tmp_path, monkeypatch):
    """Loads a function from one folder, and then from another whose helper has the same name."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    helper = f"helper_{uuid.uuid4().hex}"

    def load_both(source, call="steps.py:who"):
        first = f"import {helper}\ndef who(): return {helper}.NAME"
        write_files(tmp_path / "a", {"steps.py": first, f"{helper}.py": "NAME = 'a'"})
        files = {"steps.py": source, f"{helper}.py": "NAME = 'b'", f"via_{helper}.py": first}
        write_files(tmp_path / "b", {name: text.replace("HELPER", helper) for name, text in files.items()})
        assert load("steps.py:who", str(tmp_path / "a"))() == "a"
        return load(call, str(tmp_path / "b"))

    return load_both


@pytest.mark.parametrize("call", ["steps.py:who", "steps:who"])
@pytest.mark.parametrize(
    "source",
    [
        "import HELPER\ndef who(): return HELPER.NAME",
        "def who():\n from HELPER import NAME\n return NAME",
        "from via_HELPER import who",
    ],
    ids=["at the top", "in the function", "through another file"],
)
def test_an_import_that_would_give_another_workflows_module_is_refused(second, tmp_path, source, call):
    with pytest.raises(GraphXError, match=r"write `from \. import helper_") as refusal:
        second(source, call)
    assert (refusal.value.code, str(tmp_path / "a") in refusal.value.message) == ("cannot_start", True)


def test_a_relative_import_gives_the_workflows_own_module(second):
    assert second("import json\nfrom . import HELPER\ndef who(): return HELPER.NAME")() == "b"
