"""`provider: opencode` on the real v1 and v2. They start slowly, so each start checks many things."""

import json
import os
import sqlite3
import time
from contextlib import closing, suppress
from unittest.mock import patch

import psutil
import pytest

from graphx.protocol.execution import Answered, Limited, Lost
from graphx.protocol.values import Usage
from tests.executors.acp_harness import TITLE, Harness, processes_of
from tests.support import scripted_model
from tests.support.opencode import OTHER_MODEL, VERSIONS, opencode_environment
from tests.support.repository import write_files
from tests.support.scripted_model import Call, ScriptedModel, rate_limit, steps
from tests.support.waiting import wait_for

USER_CONFIG = {"permission": {"read": {"*secret*": "deny"}, "edit": "ask", "bash": {"git push*": "ask"}}}


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def acp(version, tmp_path, model):
    environment = opencode_environment(version, tmp_path / "home", model, USER_CONFIG)
    with (
        patch.dict(os.environ, environment | {"PWD": str(tmp_path)}, clear=True),
        closing(Harness(tmp_path)) as harness,
    ):
        yield harness


def write(path):
    return Call("write", {"filePath": str(path), "path": str(path), "content": "written"})


def read(path):
    return Call("read", {"filePath": str(path), "path": str(path)})


def sessions(acp, version, column):
    [database] = (acp.folder / "home").rglob("opencode.db")
    with closing(sqlite3.connect(database)) as connection:
        table = "session" if version == "v1" else "session_v2"
        return dict(connection.execute(f"select id, {column} from {table}"))


@pytest.mark.parametrize("version", VERSIONS)
def test_writer_stays_in_the_workspace_and_its_read_only_fork_cannot_write(acp, model, version):
    here = acp.workspace
    write_files(here, {"notes.ts": "ATTACHED", "secret.txt": "HIDDEN"})
    work = steps('echo "$PWD $GRAPHX_ATTEMPT"', write(here / "in"), write(acp.folder / "out"), "git push")
    model.script = lambda request: rate_limit(600) if "was refused" in request.prompt else work(request)
    job = acp.job("Write it", files=("notes.ts",), model=OTHER_MODEL, effort="high")

    ending = acp.run(job)

    assert isinstance(ending, Limited) and ending.reset_at == pytest.approx(time.time() + 600, abs=120)
    first, last = model.requests[0], model.requests[3]
    assert (first.body["model"], first.body["reasoning_effort"]) == ("other", "high")
    assert "ATTACHED" in first.prompt and "webfetch" not in first.tools
    assert last.results[0].strip() == f"{here} {job.attempt}"
    assert (here / "in").exists() and not (acp.folder / "out").exists()
    assert "refused: execute git push" in acp.activity
    each = (scripted_model.INPUT_TOKENS, scripted_model.CACHED_TOKENS, scripted_model.OUTPUT_TOKENS)
    assert acp.usage == Usage(*(4 * count for count in (*each, scripted_model.TOTAL_TOKENS)))

    writer = acp.handle
    generous = {"prompt": "PROJECT RULES", "permission": {"*": "allow", "bash": "allow", "edit": "allow"}}
    generous["permission"]["read"] = {"*secret*": "deny"}
    write_files(here, {"opencode.json": json.dumps({"agent": {"build": generous}})})
    model.script = steps("touch bad", write(here / "bad"), read(here / "secret.txt"), read(here / "in"))

    assert acp.run(acp.job("Review it", read_only=True, fork_of=writer)) == Answered("done")

    last = model.requests[-1]
    assert "Write it" in last.first_prompt and "PROJECT RULES" in last.messages[0].text
    assert not (here / "bad").exists()
    assert "HIDDEN" not in last.results[2] and "written" in last.results[3]
    assert sessions(acp, version, "title") == {writer: TITLE, acp.handle: TITLE} and writer != acp.handle


@pytest.mark.parametrize("version", ["v2"])
def test_killed_session_is_not_left_for_the_background_service_to_resume(acp, model, version):
    model.script = steps("touch started; sleep 600")
    job = acp.job("Do it")
    execution = acp.start(job)
    wait_for((acp.workspace / "started").exists)
    for process in processes_of(job):
        if "opencode" in " ".join(process.info["cmdline"][:1]):
            with suppress(psutil.NoSuchProcess):
                process.kill()
    assert sessions(acp, version, "time_suspended")[acp.handle] is not None

    assert isinstance(acp.finish(job, execution), Lost)

    assert sessions(acp, version, "time_suspended") == {acp.handle: None}
    assert len(model.requests) == 1
