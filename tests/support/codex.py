"""The real Codex binary in a fresh home, wired to a scripted model. Usable without pytest.

    with ScriptedModel(script) as model, CodexHome(folder, model) as codex:
        subprocess.run(["graphx", "run", ...], env=codex.environment)
        assert [thread["name"] for thread in codex.client().threads()] == [...]

GRAPHX_TEST_CODEX names another binary to test in place of the one in .venv.
"""

import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
from codex_cli_bin import bundled_codex_path
from websockets.sync.client import unix_connect

from tests.support.repository import GIT_IDENTITY
from tests.support.waiting import wait_for

BINARY = Path(os.environ.get("GRAPHX_TEST_CODEX") or bundled_codex_path())
# Codex offers the first its tools directly, and the second through code mode.
PLAIN_MODEL, CODE_MODE_MODEL = "gpt-5.5", "gpt-6.2-sol"

_CONFIG = """\
model = "{model}"
model_provider = "scripted"
check_for_update_on_startup = false
chatgpt_base_url = "{url}"
{top}
[analytics]
enabled = false

[features]
plugins = {plugins}
remote_plugin = false
apps = false
daemon_updates = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
requires_openai_auth = {needs_login}
{tables}"""


class CodexHome:
    """`folder` becomes HOME. `top` and `tables` are TOML to add before and after the tables of config.toml."""

    def __init__(self, folder, model, *, code_mode=False, needs_login=False, plugins=False, top="", tables=""):
        self.home = Path(folder).resolve()
        self.home.mkdir(parents=True, exist_ok=True)
        assert self.home != Path.home().resolve(), "give a fresh folder: `close` ends whatever has it as HOME"
        # Short, so that the daemon's socket path fits however deep `folder` is.
        self.codex_home = Path(tempfile.mkdtemp(prefix="gx-", dir="/tmp")).resolve()
        (self.home / ".codex").symlink_to(self.codex_home)
        self.socket = self.codex_home / "app-server-control" / "app-server-control.sock"
        self.config = self.codex_home / "config.toml"
        self.config.write_text(
            _CONFIG.format(
                model=CODE_MODE_MODEL if code_mode else PLAIN_MODEL,
                url=model.url,
                needs_login=json.dumps(needs_login),
                plugins=json.dumps(plugins),
                top=top,
                tables=tables,
            )
        )
        path = [
            BINARY.parent,
            Path(sys.executable).parent,
            Path(shutil.which("git")).parent,
            "/usr/bin",
            "/bin",
        ]
        self.environment = {
            "HOME": str(self.home),
            "CODEX_HOME": str(self.codex_home),
            "PATH": os.pathsep.join(map(str, path)),
            "LANG": "C.UTF-8",
            # Whatever the config leaves on, such as the update of plugins, ends at the scripted model.
            **dict.fromkeys(("HTTPS_PROXY", "https_proxy"), f"http://127.0.0.1:{model.port}"),
            **GIT_IDENTITY,
        }
        self.daemon = None
        self._children = []
        self._clients = []

    def start_daemon(self):
        """A plain app-server where the shared daemon listens. The real one copies 400 MB and updates itself."""
        self.daemon = self._serve(self.socket)
        return self.daemon

    def kill_daemon(self):
        self.daemon.kill()
        self.daemon.wait()
        self.daemon = None

    def client(self, on_request=None):
        """A client of the daemon if it runs, else of an app-server of its own that GraphX cannot see."""
        path = self.socket if self.daemon else self.codex_home / "observer.sock"
        if not _listens(path):
            self._serve(path)
        self._clients.append(Client(path, on_request))
        return self._clients[-1]

    def processes(self):
        """The live processes started with this home, by anyone. Codex passes only HOME to MCP servers."""
        found, marks = [], {("HOME", str(self.home)), ("CODEX_HOME", str(self.codex_home))}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and marks & process.environ().items():
                    found.append(process)
        return found

    def private_servers(self):
        """The app-servers that GraphX has started and not yet stopped."""
        own = {child.pid for child in self._children}
        found = {}
        for process in self.processes():
            with suppress(psutil.Error):
                if process.pid not in own and "app-server" in process.cmdline() and process.ppid() not in own:
                    found[process] = process.ppid()
        # A server's child looks like the server until it has replaced its program.
        return [process for process, parent in found.items() if parent not in {one.pid for one in found}]

    def close(self):
        for client in self._clients:
            client.close()
        while left := self.processes():
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
        for child in self._children:
            child.wait()
        shutil.rmtree(self.codex_home, ignore_errors=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _serve(self, path):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        log = self.home / f"{path.stem}.log"
        with log.open("ab") as output:
            server = subprocess.Popen(
                [BINARY, "app-server", "--listen", f"unix://{path}"],
                env=self.environment,
                cwd=self.home,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._children.append(server)
        wait_for(lambda: _listens(path) or server.poll() is not None, "the app-server")
        assert server.poll() is None, log.read_text()
        return server


def _listens(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


class Client:
    """A small app-server client, for one thread at a time. It shares no code with GraphX's.

    `on_request(method, params)` answers what the server asks, such as an approval. Else a question fails.
    """

    def __init__(self, path, on_request=None):
        unlimited = {"max_size": None, "max_queue": None}
        self._socket = unix_connect(str(path), **unlimited, compression=None, ping_interval=None).__enter__()
        self._numbers = itertools.count(1)
        self.on_request = on_request
        self.notifications = []
        about = {"name": "graphx_tests", "version": "0"}
        self.call("initialize", clientInfo=about, capabilities={"experimentalApi": True})
        self._socket.send(json.dumps({"method": "initialized"}))

    def call(self, method, **params):
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while "method" in (message := self._receive()) or message["id"] != number:
            pass
        assert "error" not in message, f"{method}: {message['error']}"
        return message["result"]

    def wait_for(self, method, **fields):
        """The params of the first notification, past or to come, with this method and these fields."""
        for index in itertools.count():
            while index >= len(self.notifications):
                self._receive()
            message = self.notifications[index]
            if message["method"] == method and fields.items() <= message["params"].items():
                return self.notifications.pop(index)["params"]
        return None

    def threads(self):
        """Every thread that Codex lists, newest first."""
        found, cursor = [], None
        while True:
            page = self.call("thread/list", limit=100, cursor=cursor)
            found += page["data"]
            if not (cursor := page["nextCursor"]):
                return found

    def read(self, thread):
        """The thread with its `turns`, each with its `items`."""
        return self.call("thread/read", threadId=thread, includeTurns=True)["thread"]

    def start_thread(self, directory, **params):
        """Read-only unless `sandbox` is given. A writable one makes Codex add `directory` to config.toml."""
        params = {"sandbox": "read-only", "approvalPolicy": "never", **params}
        return self.call("thread/start", cwd=str(directory), **params)["thread"]["id"]

    def start_turn(self, thread, prompt, **params):
        """`prompt` is text, or a list of input items such as a skill."""
        items = [{"type": "text", "text": prompt}] if isinstance(prompt, str) else prompt
        return self.call("turn/start", threadId=thread, input=items, **params)["turn"]["id"]

    def finish_turn(self, thread):
        """Wait for the thread's turn to succeed, and return its last message."""
        turn = self.wait_for("turn/completed", threadId=thread)["turn"]
        assert turn["status"] == "completed", turn
        return next((item["text"] for item in reversed(turn["items"]) if item["type"] == "agentMessage"), "")

    def ask(self, thread, prompt, **params):
        self.start_turn(thread, prompt, **params)
        return self.finish_turn(thread)

    def close(self):
        self._socket.close()

    def _receive(self):
        message = json.loads(self._socket.recv(timeout=100))
        if "method" in message and "id" in message:
            assert self.on_request, f"Codex asked {message}"
            result = self.on_request(message["method"], message["params"])
            self._socket.send(json.dumps({"id": message["id"], "result": result}))
        elif "method" in message:
            self.notifications.append(message)
        return message
