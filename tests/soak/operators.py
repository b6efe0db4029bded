"""Stand-ins for whoever drives runs: a script that uses the command line, and one that uses MCP.

They do only what reports tell them to, and repeat a call whose process was killed.
"""

import contextlib
import json
import re
import select
import signal
import socket
import subprocess
import tempfile

from tests.soak.ledger import ENDLESS
from tests.soak.publishing import BRANCH

ENDED = ("succeeded", "failed", "cancelled")


class Operator:
    def __init__(self, trial):
        self.trial, self.product, self.forks = trial, trial.product, trial.forks
        self.answers = {}

    def answer(self, attempt):
        """Accept work that the ledger shows to be finished, and have any other done again."""
        if attempt not in self.answers:
            tokens = {line.word: line.token for line in self.trial.ledger.lines() if line.attempt == attempt}
            again = "restore" if "fail" in tokens else self.trial.random.choice(("retry", "restore"))
            self.answers[attempt] = ("accept", {"token": tokens["end"]}) if "end" in tokens else (again, None)
            self.trial.ledger.note(self.answers[attempt][0], attempt)
        return self.answers[attempt]

    def attend(self, run, attention):
        for need in attention:
            assert need["kind"] in ("approval", "ambiguous", "lease", "host"), need
            if need["kind"] == "approval":
                self.approve(run, need["path"], need.get("tree"))
            elif need["kind"] == "ambiguous":
                self.resolve(run, need["path"], need["attempt"], *self.answer(need["attempt"]))


class AtTheCommandLine(Operator):
    def drive(self, workflow, tags):
        while commands := self._next_commands(workflow, tags):
            for report in self._call("host", *commands):
                self.attend(report["run"], report["attention"])

    def approve(self, run, path, tree):
        self._call("command line", ["approve", run, path, *(["--tree", tree] if tree else [])])

    def resolve(self, run, path, attempt, action, output):
        given = ["--output", json.dumps(output)] if output else []
        self._call("command line", ["resolve", run, path, action, "--attempt", attempt, *given])

    def _next_commands(self, workflow, tags):
        rows = []
        if self.product.sql("SELECT 1 FROM sqlite_master WHERE name = 'v_runs'"):
            rows = self.product.sql("SELECT inputs ->> 'tag', run, status FROM v_runs")
        run = ["run", workflow, *(["--pr", "--branch", BRANCH] if self.trial.scenario.publishes else [])]
        starts = [[*run, "-i", f"tag={tag}"] for tag in tags if tag not in {row[0] for row in rows}]
        return starts + [["resume", run] for _, run, status in rows if status not in ENDED]

    def _call(self, role, *commands, may_be_refused=False):
        """Run commands side by side, and return the reports of those that were not killed."""
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(tempfile.TemporaryFile()) for _ in commands]
            forks = [
                self.forks.graphx(role, [*arguments, "--json"], file.fileno())
                for arguments, file in zip(commands, files, strict=True)
            ]
            self.trial.wait(lambda: all(fork.code is not None for fork in forks))
            reports = []
            for arguments, fork, file in zip(commands, forks, files, strict=True):
                if fork.code != -signal.SIGKILL:
                    file.seek(0)
                    printed = file.read()
                    if may_be_refused and re.search(rb'"(not_waiting|already_decided)"', printed):
                        continue
                    assert b'"attention"' in printed, f"{arguments} exited with {fork.code}: {printed}"
                    reports.append(json.loads(printed))
            return reports


class Cancelling(AtTheCommandLine):
    """Keeps the run going detached, and cancels it once its endless work has begun."""

    def _next_commands(self, workflow, tags):
        self.trial.wait(lambda: self._is_time() or not self.forks.live)
        commands = super()._next_commands(workflow, tags)
        return [["cancel", each[1]] if self._is_time() else [*each, "--detach"] for each in commands]

    def _is_time(self):
        return any(line.name.endswith(ENDLESS) for line in self.trial.ledger.lines())


class OverMcp(Operator):
    """A controller. It also plays each task that it is told to create."""

    _link = None

    def drive(self, workflow, tags):
        (tag,) = tags
        start = {"workflow": workflow, "inputs": {"tag": tag}, "dispatch": self.trial.scenario.dispatch}
        run, ended = self._call("start", **start, requestId=tag)["run"], []
        while (news := self._call("next", run=run, waitSeconds=1, ended=ended))["status"] not in ENDED:
            ended = [self._be_task(task["ticket"]) for task in news.get("tasks", ())]
            self.attend(run, news.get("attention", ()))
        self._link.close()

    def approve(self, run, path, tree):
        self._call("answer", once=True, run=run, path=path, approve=True, **({"tree": tree} if tree else {}))

    def resolve(self, run, path, attempt, action, output):
        given = {"output": output} if output else {}
        self._call("resolve", once=True, run=run, path=path, action=action, attempt=attempt, **given)

    def _be_task(self, ticket):
        who = {"ticket": ticket, "threadId": f"thread-of-{ticket}"}
        bound = self._call("bind", **who)
        printed = subprocess.check_output(
            bound["contract"]["prompt"].split(),
            cwd=bound["contract"]["directory"],
            env=self.product.environment | {"GRAPHX_ATTEMPT": bound["attempt"]},
        )
        self._call("submit", **who, output=json.loads(printed))
        return who["threadId"]

    def _call(self, tool, once=False, **arguments):
        """A decision is sent `once`: by a second try, the node may be asking about something else."""
        while True:
            try:
                if self._link is None:
                    self._connect()
                result = self._request("tools/call", name=f"graphx_{tool}", arguments=arguments)
            except ConnectionError:
                self._link.close()
                self._link = None
                if once:
                    return None
            else:
                assert not result.get("isError"), result
                return result.get("structuredContent") or json.loads(result["content"][0]["text"])

    def _connect(self):
        self._link, theirs = socket.socketpair()
        with theirs:
            self.forks.graphx("MCP server", ["mcp"], theirs.fileno(), theirs.fileno())
        about = {"name": "soak", "version": "0"}
        self._request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about)
        self._send(method="notifications/initialized")

    def _send(self, **message):
        self._link.sendall(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def _request(self, method, **params):
        self._send(id=1, method=method, params=params)
        received = b""
        while not received.endswith(b"\n"):
            self.trial.wait(lambda: select.select([self._link], [], [], 0)[0])
            if not (part := self._link.recv(65536)):
                raise ConnectionResetError
            received += part
        return json.loads(received)["result"]
