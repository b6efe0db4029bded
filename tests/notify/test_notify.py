"""The user hears once of each need and of the end, whatever becomes of the host or of the command."""

import json
import subprocess
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.mcp.client import Client
from tests.support.product import kill
from tests.support.repository import write_files
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

ASKING = """
secrets: [TOKEN]
nodes:
  edit: {type: command, run: 'echo new > new.txt; echo $TOKEN'}
  ok: {type: approval, needs: [edit], prompt: 'Ship {{ edit.stdout }}?'}
  done: {type: terminal, outcome: success, needs: [ok]}
"""
TOKEN = "tok-5f1c9a7e3b2d"
RECORD = "cat >> $OUTSIDE/heard; env > $OUTSIDE/env"


@pytest.fixture
def configure(product):
    product.environment["TOKEN"] = TOKEN

    def write(**keys):
        product.home.mkdir(0o700, exist_ok=True)
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        (product.home / "config.toml").write_text("[notify]\n" + "".join(lines))

    return write


def heard(product):
    """All of it, since nothing is left that could send more."""
    wait_for(lambda: not product.processes(), "the notifier to leave")
    return [json.loads(line) for line in (product.outside / "heard").read_text().splitlines()]


def test_each_need_and_the_end_are_sent_once_without_secrets(product, configure):
    configure(command=RECORD)
    report = product.run(ASKING, code=4)
    run, (first,) = report["run"], heard(product)
    assert (first["run"], first["event"], first["kind"], first["path"]) == (
        run,
        "needs_person",
        "approval",
        "ok",
    )
    assert first["commands"] == report["attention"][0]["commands"]
    product.cli("resume", run, code=4)
    assert heard(product) == [first]

    write_files(product.repository, {"unseen.txt": "x"})
    product.cli("approve", run, "ok")
    assert "files have changed" in heard(product)[1]["message"]
    product.cli("approve", run, "ok")
    product.cli("resume", run)
    assert [(each["event"], each["status"]) for each in heard(product)[2:]] == [("ended", "succeeded")]
    assert TOKEN not in (product.outside / "heard").read_text() + (product.outside / "env").read_text()


def test_a_killed_notifier_loses_nothing_and_the_repeat_has_the_same_id(product, configure):
    configure(command=f"{RECORD}; test -e $OUTSIDE/go || sleep 60")
    product.run("nodes: {done: {type: terminal, outcome: success}}")
    wait_for((product.outside / "env").exists)
    kill(*product.processes())
    (product.outside / "go").touch()
    other = product.run(ASKING, code=4)["run"]
    first, *rest = heard(product)
    assert [each for each in rest if each["run"] != other] == [first] and len(rest) == 2


def test_a_run_whose_host_is_killed_says_that_it_needs_one(product, configure):
    configure(command=RECORD)
    text = "nodes:\n  work: {type: command, run: 'until test -e $OUTSIDE/heard; do sleep .1; done'}\n"
    run, host = product.detach(text + "  done: {type: terminal, outcome: success, needs: [work]}")
    wait_for(product.attempt_processes)
    kill(host)
    assert [(each["kind"], each["commands"]) for each in heard(product)] == [("host", [f"graphx resume {run}"])]


class Service(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append((self.path, body))
        if "hangs" in self.path:
            self.server.over.wait()
        self.send_response(500 if "fails" in self.path else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.posts, server.over = [], threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.over.set()
        server.shutdown()


def test_channels_that_fail_or_hang_hold_up_nothing_and_show_no_url(product, configure, service):
    urls = [f"json://127.0.0.1:{service.server_port}/{name}-s3cret" for name in ("hangs", "fails", "works")]
    configure(command=["sleep", "600"], urls=[*urls, "nothing://s3cret"], timeout=8)
    run = product.run(ASKING, code=4)["run"]
    left_at, log = time.time(), product.home / "notify.log"
    wait_for(lambda: not product.processes(), "the notifier to leave")
    assert left_at < log.stat().st_mtime

    (body,) = [body for path, body in service.posts if "works" in path]
    assert f"graphx approve {run} ok" in body["message"] and "needs approval" in body["title"]
    failed = sorted(line.split(", ")[2].partition(":")[0] for line in log.read_text().splitlines())
    assert failed == ["command", "urls[0]", "urls[1]", "urls[3]"]
    doctor = product.cli("doctor", code=None).stdout
    assert "Apprise cannot use urls[3]" in doctor and "a notification has failed" in doctor
    written = [each for each in product.home.rglob("*") if each.is_file() and each.name != "config.toml"]
    assert "s3cret" not in doctor and not any(b"s3cret" in each.read_bytes() for each in written)
    assert TOKEN not in str(service.posts)


def test_a_run_of_the_library_notifies(product, configure):
    configure(command=RECORD)
    path = product.workflow(ASKING)
    program = f"import graphx; graphx.run({str(path)!r})"
    subprocess.run([sys.executable, "-c", program], cwd=product.repository, env=product.environment, check=True)
    assert [(each["kind"], each["path"]) for each in heard(product)] == [("approval", "ok")]


def test_a_run_that_is_started_over_mcp_notifies(product, configure):
    configure(command=RECORD)
    with closing(Client(product)) as client:
        text = f"version: 1\nname: test\n{ASKING}"
        run = client.call("start", workflow=text, workspace=str(product.repository))["run"]
    assert [(each["run"], each["kind"]) for each in heard(product)] == [(run, "approval")]
