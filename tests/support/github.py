"""What the real `gh` needs of GitHub, on a Unix socket, with bare repositories behind a stand-in for ssh."""

import json
import re
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingUnixStreamServer

from tests.support.repository import git

# Reserved, so that nothing could reach a real server.
HOST = "github.invalid"
TOKEN = "made-up-token"
_SSH = """#!/bin/sh
for command; do :; done
cd "{folder}" && exec sh -c "$command"
"""


class GitHub:
    """Give `environment` to the product, and call `serve`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        (self.folder / "gh").mkdir(parents=True)
        self._pulls, self._lock = [], threading.Lock()
        # Called with each operation's name. They may return an HTTP status to fail with.
        self.before = self.after = lambda operation: None
        # GitHub refuses a second open pull request of one branch.
        self.refuses_twins = True
        # What the REST API answers, by path.
        self.pages = {}
        # A socket's path must be short.
        self._short = tempfile.TemporaryDirectory(dir="/tmp")
        self._server = ThreadingUnixStreamServer(f"{self._short.name}/api", _Handler)
        self._server.github, self._server.daemon_threads = self, True
        self._server.handle_error = lambda *_: None
        (self.folder / "gh" / "config.yml").write_text(
            f'version: "1"\nhttp_unix_socket: {self._short.name}/api\n'
        )
        (self.folder / "ssh").write_text(_SSH.format(folder=self.folder))
        (self.folder / "ssh").chmod(0o755)
        self.environment = {
            "GH_CONFIG_DIR": str(self.folder / "gh"),
            "GH_HOST": HOST,
            "GH_ENTERPRISE_TOKEN": TOKEN,
            "GH_NO_UPDATE_NOTIFIER": "1",
            "GH_TELEMETRY": "false",
            "DO_NOT_TRACK": "1",
            "GIT_SSH_COMMAND": str(self.folder / "ssh"),
            "GIT_SSH_VARIANT": "simple",
        }

    def serve(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def handle_waiting_request(self):
        """For a process that must have no threads."""
        self._server.timeout, self._server.process_request = 0, self._server.process_request_thread
        self._server.handle_request()

    def close(self):
        if self._server.timeout is None:
            self._server.shutdown()
        self._server.server_close()
        self._short.cleanup()

    def host(self, repository, name="acme/app", remote="origin"):
        """Put a copy of a repository here, and make it one of its remotes. Returns the copy."""
        bare = self.folder / f"{name}.git"
        git(repository, "clone", "--quiet", "--bare", "--template=", ".", str(bare))
        git(bare, "config", "core.logAllRefUpdates", "always")
        git(repository, "remote", "add", remote, f"git@{HOST}:{name}.git")
        git(repository, "fetch", "--quiet", str(bare), f"refs/heads/*:refs/remotes/{remote}/*")
        return bare

    def pulls(self):
        return list(self._pulls)

    def add(self, head, repository="acme/app", **fields):
        owner, _, branch = head.rpartition(":")
        pulls, (own, name) = self.pulls(), repository.split("/")
        pull = {
            "number": len(pulls) + 1,
            "url": f"https://{HOST}/{repository}/pull/{len(pulls) + 1}",
            "into": repository,
            "state": "OPEN",
            "body": "",
            "headRefName": branch,
            "headRefOid": self._tip(f"{owner or own}/{name}", branch),
            "headRepositoryOwner": {"login": owner or own},
            "isCrossRepository": owner not in ("", own),
        } | fields
        self._pulls.append(pull)
        return pull

    def change(self, number, **fields):
        self._pulls[number - 1] |= fields

    def _tip(self, repository, branch):
        command = ["git", "--git-dir", f"{self.folder}/{repository}.git", "rev-parse", "-q", "--verify", branch]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    def answer(self, operation, given):
        with self._lock:
            if operation == "PullRequestCreate":
                return self._create(**given["input"])
            if operation == "UserCurrent":
                return {"data": {"viewer": {"login": "me"}}}
            if "owner" not in given:
                return {"data": {}}
            name = f"{given['owner']}/{given.get('name') or given['repo']}"
            if not (self.folder / f"{name}.git").exists():
                return _refusal(f"Could not resolve to a Repository with the name '{name}'.")
            states = given.get("state") or given.get("states") or ("OPEN", "CLOSED", "MERGED")
            head = given.get("headBranch") or given.get("headRefName")
            nodes = [
                each
                for each in reversed(self.pulls())
                if (each["into"], each["headRefName"]) == (name, head) and each["state"] in states
            ]
            repository = {
                "id": name,
                "name": name.split("/")[1],
                "owner": {"login": given["owner"]},
                "viewerPermission": "WRITE",
                "defaultBranchRef": {"name": "main"},
                # gh looks for an open one before it creates one, which would hide a product that does not.
                "pullRequests": {
                    "nodes": nodes if self.refuses_twins or operation == "PullRequestList" else []
                },
            }
            return {"data": {"repository": repository}}

    def _create(self, **given):
        name, head, base = given["repositoryId"], given["headRefName"], given["baseRefName"]
        owner, _, branch = head.rpartition(":")
        source = f"{owner}/{name.split('/')[1]}" if owner else name
        if not self._tip(source, branch) or not self._tip(name, base):
            return _refusal("Head sha can't be blank, Base sha can't be blank")
        if len(given["body"]) > 65536 or not 0 < len(given["title"]) <= 256:
            return _refusal("Body or title is too long")
        twin = {"into": name, "headRefName": branch, "baseRefName": base, "state": "OPEN"}.items()
        if self.refuses_twins and any(
            twin <= each.items() and not each["isCrossRepository"] for each in self.pulls()
        ):
            return _refusal(f"A pull request already exists for {head}.")
        pull = self.add(head, name, baseRefName=base, title=given["title"], body=given["body"])
        return {"data": {"createPullRequest": {"pullRequest": {"id": str(pull["number"]), "url": pull["url"]}}}}


def _refusal(message):
    return {"errors": [{"type": "UNPROCESSABLE", "message": message}]}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(200, self.server.github.pages.get(self.path.partition("?")[0], {}))

    def do_POST(self):
        github, request = self.server.github, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        named = re.search(r"(?:query|mutation) (\w+)", request["query"])
        operation = named[1] if named else ""
        if not self._is_known or (status := github.before(operation)):
            return self._send(self._is_known and status, {"message": "Server Error"})
        answer = github.answer(operation, request.get("variables") or {})
        return self._send(github.after(operation) or 200, answer)

    @property
    def _is_known(self):
        return self.headers.get("Authorization", "").endswith(TOKEN)

    def _send(self, status, value):
        body = json.dumps(value if self._is_known else {"message": "Bad credentials"}).encode()
        self.send_response(status if self._is_known else 401)
        self.send_header("Content-Type", "application/json")
        self.send_header("X-Oauth-Scopes", "repo, read:org")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
