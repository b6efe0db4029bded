"""Codex's real daemon. Its scenes run in a child, whose network namespace has only loopback."""

import subprocess
from pathlib import Path

import pytest

from tests.support.codex_daemon import without_network


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_turns_on_the_real_daemon_survive_its_drains_and_restarts(tmp_path):
    scenes = Path(__file__).with_name("daemon_scenes.py")
    command = without_network(
        "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/t", scenes
    )
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
