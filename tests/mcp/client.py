"""A small MCP client on a real `graphx mcp` process. It shares no code with the server's SDK."""

import itertools
import json
import queue
import subprocess
import tempfile
import threading

OLD, NEW = "2025-06-18", "2026-07-28"


class Client:
    """`forms` says whether the client can show one; `on_form(params)` is then the person."""

    def __init__(self, product, version=OLD, *, forms=False, **options):
        self.version, self.on_form = version, None
        self.capabilities = {"elicitation": {}} if forms else {}
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = product.spawn("mcp", stdin=subprocess.PIPE, stderr=self._errors, **options)
        self._numbers, self._inbox, self._replies = itertools.count(1), queue.SimpleQueue(), {}
        threading.Thread(target=self._listen, daemon=True).start()
        if version != NEW:
            about = {"name": "tests", "version": "0"}
            self.request(
                "initialize", protocolVersion=version, capabilities=self.capabilities, clientInfo=about
            )
            self.notify("notifications/initialized")

    def write(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def notify(self, method, **params):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}))

    def send(self, method, **params):
        if self.version == NEW:
            params["_meta"] = params.get("_meta", {}) | {
                "io.modelcontextprotocol/protocolVersion": NEW,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
            }
        number = next(self._numbers)
        self.write(json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}))
        return number

    def reply_to(self, number):
        while number not in self._replies:
            message = self._inbox.get(timeout=100)
            assert message, f"the server has gone: {self.errors()}"
            if isinstance(message, list):
                self._replies["batch"] = message
            elif message.get("method") == "elicitation/create":
                result = self.on_form(message["params"])
                self.write(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}))
            else:
                self._replies[message.get("id")] = message
        return self._replies.pop(number)

    def request(self, method, **params):
        reply = self.reply_to(self.send(method, **params))
        assert "error" not in reply, reply
        return reply["result"]

    def attempt(self, tool, /, *, thread=None, parent=None, root=None, **arguments):
        """The whole result of a call, which may have failed."""
        meta = {"threadId": thread} if thread else {}
        meta |= (
            {"x-codex-turn-metadata": {"parent_thread_id": parent, "session_id": root or parent}}
            if parent
            else {}
        )
        params = {"name": f"graphx_{tool}", "arguments": arguments, "_meta": meta}
        result = self.request("tools/call", **params)
        while result.get("resultType") == "input_required":
            responses = {key: self.on_form(each["params"]) for key, each in result["inputRequests"].items()}
            result = self.request(
                "tools/call", **params, inputResponses=responses, requestState=result["requestState"]
            )
        assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
        return result

    def call(self, tool, /, **arguments):
        result = self.attempt(tool, **arguments)
        assert not result["isError"], result["structuredContent"]
        return result["structuredContent"]

    def refusal(self, tool, /, **arguments):
        result = self.attempt(tool, **arguments)
        assert result["isError"], result["structuredContent"]
        return result["structuredContent"]["error"]

    def errors(self):
        self._errors.seek(0)
        return self._errors.read()

    def close(self):
        self.process.stdin.close()
        self.process.wait(timeout=30)
        assert "Traceback" not in self.errors(), self.errors()

    def _listen(self):
        for line in self.process.stdout:
            self._inbox.put(json.loads(line))
        self._inbox.put(None)


def size(payload):
    return len(json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode())
