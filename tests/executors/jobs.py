"""Jobs for executor tests, and the host's side of the port."""

import sys
import time
import uuid
from concurrent.futures import Future
from threading import Thread

import psutil

from graphx.protocol.tasks import Job
from graphx.protocol.workspace import Place
from tests.support.waiting import wait_for

# Ways for a process to slip away from its attempt. Each writes its pid to `pid`.
LEAVE = "import os, time; os.setsid(); print(os.getpid(), file=open('pid', 'w')); time.sleep(60)"
ESCAPE = f'{sys.executable} -Sc "{LEAVE}"'
ESCAPES = {
    "background": "sh -c 'echo $$ >pid; exec sleep 60'",
    "no environment": "env -i sh -c 'echo $$ >pid; exec sleep 60'",
    "own session": ESCAPE,
} | ({"own session and no environment": f"env -i {ESCAPE}"} if sys.platform == "linux" else {})


def make_job(folder, task, side_effect="workspaceMutation", **fields):
    """A job that works in `folder` and keeps its files in `folder/files`."""
    attempt = uuid.uuid4().hex
    (folder / "files").mkdir(exist_ok=True)
    place = Place(str(folder), str(folder))
    fields = {"issued_at": time.time(), "turn": 1} | fields
    files = str(folder / "files" / attempt)
    return Job(
        "run",
        "node",
        attempt,
        1,
        task=task,
        side_effect=side_effect,
        place=place,
        directory=str(folder),
        files=files,
        **fields,
    )


def opened(executor, job):
    return executor.open(job, lambda line: None)


def carry_out(executor, job):
    execution = opened(executor, job)
    execution.start()
    ending = execution.collect()
    assert execution.stop()
    return ending


def collecting(execution):
    """The future ending of an execution that is collected on a worker thread."""
    ending = Future()
    Thread(target=lambda: ending.set_result(execution.collect()), daemon=True).start()
    return ending


def pid_in(path):
    return int(wait_for(lambda: path.exists() and path.read_text().strip(), f"a pid in {path.name}"))


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
