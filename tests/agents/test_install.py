import sys

import pytest

from tests.agents import installing, leap_year
from tests.support.codex import BINARY


@pytest.mark.parametrize("source", [installing.wheel, installing.git_url])
def test_an_installed_graphx_runs_the_example_outside_the_checkout(tmp_path, codex, model, source):
    programs = installing.install(tmp_path, sys.executable, source(tmp_path))
    place = {
        "cwd": installing.make_project(tmp_path / "project"),
        "env": installing.environment_of(codex, programs, BINARY.parent),
    }
    model.script = leap_year.script
    assert installing.graphx("run", "fix-issue.yaml", *leap_year.ARGUMENTS, **place)["output"] == {"rounds": 2}
    assert installing.graphx("validate", "spec", **place)["valid"]
