import sys

import pytest

from tests.agents import installing, leap_year
from tests.support.codex import BINARY


@pytest.mark.slow
def test_a_wheel_and_a_git_url_each_run_the_example_outside_the_checkout(tmp_path, codex, model):
    model.script = leap_year.script
    # In one environment, so that the dependencies are compiled once.
    for source in (installing.wheel, installing.git_url):
        programs = installing.install(tmp_path, sys.executable, source(tmp_path))
        project = installing.make_project(tmp_path / source.__name__)
        environment = installing.environment_of(codex, programs, BINARY.parent)
        place = {"cwd": project, "env": environment | {"GRAPHX_HOME": f"{project}-home"}}
        assert installing.graphx("run", "fix-issue.yaml", *leap_year.ARGUMENTS, **place)["output"] == {
            "rounds": 2
        }
        assert installing.graphx("validate", "spec", **place)["valid"]
