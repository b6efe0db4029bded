"""Functions run in the host, so what they print is masked there."""

import os
import pty
import subprocess
import sys

import pytest

from tests.secrets.conftest import DONE, TOKEN, left_behind
from tests.support.waiting import wait_for

TALK = """
import logging, os, subprocess, sys

def talk():
    token = os.environ["TOKEN"]
    print("printed", token)
    logger = logging.Logger("talk")
    logger.addHandler(logging.StreamHandler(sys.__stderr__))
    logger.warning("logged %s", token)
    for character in f"spelled {token}\\n":
        os.write(2, character.encode())
    subprocess.run('echo "child $TOKEN"', shell=True)
    print("on a terminal:", os.isatty(2), token[:5], end="")
    raise ValueError(token)
"""
WORKFLOW = f"secrets: [TOKEN]\nnodes:\n  talk: {{type: function, call: 'talk.py:talk'}}\n  {DONE % 'talk'}"
SAID = ["printed ***", "logged ***", "spelled ***", "child ***", TOKEN[:5]]


@pytest.fixture(autouse=True)
def talker(product):
    (product.outside / "talk.py").write_text(TALK)
    product.environment["TOKEN"] = TOKEN


def check(output):
    assert [each for each in SAID if each not in output] == []
    assert TOKEN not in output


def test_what_a_function_prints_in_a_terminal_is_masked_and_the_terminal_stays_one(product):
    screen, terminal = pty.openpty()
    with product.spawn("run", product.workflow(WORKFLOW), stdout=terminal, stderr=terminal):
        os.close(terminal)
        output = subprocess.run("cat", stdin=screen, capture_output=True, text=True).stdout
    os.close(screen)
    check(output)
    assert "on a terminal: True" in output and "ValueError: ***" in output


def test_what_a_function_prints_in_a_detached_host_is_masked_in_its_log(product):
    run, _ = product.detach(WORKFLOW)
    product.wait_for_run(run, "failed")
    wait_for(lambda: not product.processes(), "the host to leave")
    check(left_behind(product))


def test_a_program_that_hosts_a_run_gets_masked_output_and_then_its_streams_back(local, token, capfd):
    streams = sys.stdout, sys.stderr, os.fstat(1).st_ino
    local.run(WORKFLOW)
    check("".join(capfd.readouterr()))
    assert (sys.stdout, sys.stderr, os.fstat(1).st_ino) == streams
