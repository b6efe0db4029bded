"""`make test-install`: each way to install. Root hands the runs to `nobody`."""

import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.agents import installing, leap_year
from tests.support.codex import CodexHome
from tests.support.scripted_model import steps


@pytest.fixture
def folder():
    # Only their owner may enter pytest's own folders.
    with tempfile.TemporaryDirectory(prefix="graphx-install-", dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name).resolve()


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [installing.wheel, installing.git_url])
def test_an_installed_graphx_runs_the_example_and_a_template(folder, model, source):
    version, prefix, variables, user = sysconfig.get_python_version(), Path(sys.base_prefix), {}, {}
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        if prefix.is_relative_to(Path.home()):
            # Another user cannot enter root's home.
            unneeded = shutil.ignore_patterns("site-packages", "test", "__pycache__")
            prefix = shutil.copytree(prefix, folder / "python", symlinks=True, ignore=unneeded)
            variables = {"LD_LIBRARY_PATH": str(prefix / "lib")}
    python = prefix / "bin" / f"python{version}"
    programs = installing.install(folder, python, source(folder), "openai-codex-cli-bin")
    binary = next(programs.parent.glob(f"lib/python{version}/site-packages/codex_cli_bin/bin/codex"))
    first = installing.make_project(folder / "first")
    second = installing.make_project(
        folder / "second", {"specs/hi/PROMPT.md": "Greet.\n## Gates\n- `cat hello`"}
    )

    with CodexHome(folder / "home", model) as codex:
        if user:
            owner = f"{user['user']}:{user['group']}"
            subprocess.run(["chown", "-hR", owner, codex.home, codex.codex_home, first, second], check=True)
        options = {"env": installing.environment_of(codex, programs, binary.parent) | variables, **user}

        model.script = leap_year.script
        report = installing.graphx("run", "fix-issue.yaml", *leap_year.ARGUMENTS, cwd=first, **options)
        assert report["output"] == {"rounds": 2}

        model.script = steps("echo hi > hello")
        report = installing.graphx("run", "spec", "-i", "name=hi", cwd=second, **options)
        assert report["output"]["files"] == ["hello"]
        assert (second / "hello").stat().st_uid != 0
