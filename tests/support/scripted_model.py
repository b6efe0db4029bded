"""A SCRIPTED stand-in for a language model, on loopback. It does not think: a Python function answers.

It speaks /v1/responses (Codex), /v1/chat/completions (OpenCode), /v1/messages (Claude Code) and
:streamGenerateContent (Gemini CLI), and needs only the standard library.

    with ScriptedModel(steps("echo 1 > a.txt", "cat a.txt", answer={"done": True})) as model:
        ...  # point an agent at model.url, then look at model.requests

A script is a function from a Request to a reply: text, a dict or list (said as JSON), Say, Shell, Call, Exec,
Raw, HttpError, or a tuple of these for one response with several items. Each request has its own thread, so a
script may block on an event. A script that raises answers 400, and the error is raised again by `close`.
"""

import itertools
import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import vendor_apis

# What every response claims to have cost.
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 100, 20, 10
TOTAL_TOKENS = INPUT_TOKENS + OUTPUT_TOKENS

# Codex sends these in the user's role, but no user wrote them.
_INJECTED = ("<environment_context>", "# AGENTS.md", "<turn_aborted>", "<skill>", "<user_instructions>")
_numbers = itertools.count(1)


@dataclass(frozen=True)
class Say:
    text: str
    # For Codex: commentary, partial_answer or final_answer.
    phase: str | None = None


@dataclass(frozen=True)
class Shell:
    """Run a command with the shell tool on offer. Codex lets it run on after `wait` seconds (30 at most)."""

    command: str
    wait: float = 30
    # More arguments for the tool, such as Codex's `sandbox_permissions`.
    extra: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Call:
    """Call a tool, of the MCP server `server` if one is given. In code mode this becomes an Exec."""

    name: str
    arguments: dict = field(default_factory=dict)
    server: str | None = None
    # For Codex's own grouped tools, such as `spawn_agent` in `collaboration`.
    namespace: str | None = None


def ask_user(question, *choices):
    """The call of GraphX's tool for an agent with `ask: true`."""
    return Call("ask_user", {"question": question} | ({"choices": choices} if choices else {}), "graphx-ask")


@dataclass(frozen=True)
class Exec:
    """Codex's code mode: JavaScript that may `await tools.x(...)` and print with `text(...)`."""

    source: str


@dataclass(frozen=True)
class Raw:
    """The whole response, as it is: a dict is sent as JSON, and a list as a stream of events."""

    body: dict | list


@dataclass(frozen=True)
class HttpError:
    status: int
    message: str = "scripted error"
    # More fields for the body's `error` object.
    fields: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)


def usage_limit(resets_at):
    """What ChatGPT answers when a plan's allowance is spent. `resets_at` is in seconds since the epoch."""
    fields = {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": int(resets_at)}
    headers = {
        "x-codex-primary-used-percent": "100",
        "x-codex-primary-window-minutes": "300",
        "x-codex-primary-reset-at": str(int(resets_at)),
    }
    return HttpError(429, "The usage limit has been reached", fields, headers)


def rate_limit(seconds=1):
    fields = {"type": "requests", "code": "rate_limit_exceeded"}
    message = f"Rate limit reached. Please try again in {seconds}s."
    return HttpError(429, message, fields, {"retry-after": str(seconds)})


def steps(*actions, answer="done"):
    """The script that, in every turn, takes each action in order (text is a shell command) and then answers."""

    def script(request):
        if request.step >= len(actions):
            return answer
        action = actions[request.step]
        return Shell(action) if isinstance(action, str) else action

    return script


@dataclass(frozen=True)
class Message:
    # system, developer, user, assistant, tool, or context for what the agent put in the user's role.
    role: str
    text: str


@dataclass(frozen=True)
class Request:
    api: str  # "responses", "chat", "messages" or "gemini"
    body: dict
    headers: dict  # with names in lower case
    messages: list[Message]
    # Names as offered. A tool in a namespace is `mcp__server__tool`.
    tools: list[str]
    schema: dict | None

    @property
    def thread(self):
        names = ("thread-id", "x-session-id", "x-session-affinity", "x-opencode-session")
        names += ("x-claude-code-session-id",)
        return next((self.headers[name] for name in names if name in self.headers), None)

    @property
    def prompts(self):
        return [message.text for message in self.messages if message.role == "user"]

    @property
    def first_prompt(self):
        return self.prompts[0]

    @property
    def prompt(self):
        """The last thing that the user said."""
        return self.prompts[-1]

    @property
    def results(self):
        """What tools have returned since the last prompt."""
        turn = itertools.takewhile(lambda message: message.role != "user", reversed(self.messages))
        return [message.text for message in turn if message.role == "tool"][::-1]

    @property
    def step(self):
        return len(self.results)

    @property
    def code_mode(self):
        return "exec" in self.tools and "exec_command" not in self.tools


class ScriptedModel:
    """Serves from the moment it is made. `script` may be replaced at any time."""

    def __init__(self, script=None, port=0):
        self.script = script or steps()
        self.requests = []
        self.errors = []
        # The hosts that were asked for through this server as a proxy. It lets nothing through.
        self.refused = []
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.model = self
        self.port = self._server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        if self.errors:
            raise self.errors[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def answer(self, request):
        # OpenCode asks for a title on the side, which is no part of any turn.
        if request.api == "chat" and not request.tools and "title generator" in request.messages[0].text:
            return [Say("Scripted title")]
        if aside := vendor_apis.aside(request):
            return [Say(aside)]
        self.requests.append(request)
        try:
            reply = self.script(request)
            return [_plain(one, request) for one in (reply if isinstance(reply, tuple) else (reply,))]
        except Exception as error:
            self.errors.append(error)
            return [HttpError(400, f"the script raised {error!r}")]


def _plain(reply, request):
    """The reply as a Say, an HttpError, or a Call or Exec that this agent understands."""
    if isinstance(reply, str):
        return Say(reply)
    if isinstance(reply, dict | list):
        return Say(json.dumps(reply))
    if isinstance(reply, Shell) and request.api == "chat":
        name = "shell" if "shell" in request.tools else "bash"
        return Call(name, {"command": reply.command, "description": "Scripted command", **reply.extra})
    if isinstance(reply, Shell) and request.api in vendor_apis.SHELLS:
        return Call(vendor_apis.SHELLS[request.api], {"command": reply.command, **reply.extra})
    if isinstance(reply, Shell):
        arguments = {"cmd": reply.command, "yield_time_ms": int(reply.wait * 1000), "login": False}
        reply = Call("exec_command", arguments | reply.extra)
    direct = isinstance(reply, Call) and not reply.server and (reply.namespace or reply.name in request.tools)
    if isinstance(reply, Call) and reply.server:
        direct = f"{_namespace(reply)}__{reply.name}" in request.tools
    if isinstance(reply, Call) and request.code_mode and not direct:
        name = f"{_namespace(reply)}__{reply.name}" if reply.server else reply.name
        return Exec(f"text(JSON.stringify(await tools.{name}({json.dumps(reply.arguments)})));")
    assert isinstance(reply, Say | Call | Exec | Raw | HttpError), f"a script cannot reply with {reply!r}"
    return reply


def _namespace(call):
    """As Codex spells an MCP server's name."""
    return f"mcp__{call.server.replace('-', '_')}"


def _text(content):
    if isinstance(content, list):
        return "\n".join(part["text"] for part in content if "text" in part)
    return content or ""


def _tool_names(tools, prefix=""):
    for tool in tools:
        if tool["type"] == "namespace":
            yield from _tool_names(tool["tools"], "" if tool["name"] == "functions" else f"{tool['name']}__")
        else:
            yield prefix + tool.get("function", tool).get("name", tool["type"])


def _read_responses(body, headers):
    messages, tools = [], list(body.get("tools") or ())
    for item in body["input"]:
        tools += item.get("tools", ())
        if "role" in item and "content" in item:
            text = _text(item["content"])
            injected = item["role"] == "user" and text.lstrip().startswith(_INJECTED)
            messages.append(Message("context" if injected else item["role"], text))
        elif item.get("type", "").endswith("_output"):
            messages.append(Message("tool", _text(item.get("output"))))
    schema = ((body.get("text") or {}).get("format") or {}).get("schema")
    return Request("responses", body, headers, messages, list(_tool_names(tools)), schema)


def _read_chat(body, headers):
    messages = [Message(message["role"], _text(message.get("content"))) for message in body["messages"]]
    schema = (body.get("response_format") or {}).get("json_schema", {}).get("schema")
    return Request("chat", body, headers, messages, list(_tool_names(body.get("tools") or ())), schema)


def _read_messages(body, headers):
    messages = [Message(*each) for each in vendor_apis.anthropic_messages(body)]
    return Request("messages", body, headers, messages, [tool["name"] for tool in body.get("tools", ())], None)


def _read_gemini(body, headers):
    messages = [Message(*each) for each in vendor_apis.gemini_messages(body)]
    tools = [each["name"] for tool in body.get("tools", ()) for each in tool.get("functionDeclarations", ())]
    return Request("gemini", body, headers, messages, tools, None)


def _responses_item(reply):
    number = next(_numbers)
    if isinstance(reply, Say):
        content = [{"type": "output_text", "text": reply.text}]
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}
        return message | ({"phase": reply.phase} if reply.phase else {})
    if isinstance(reply, Exec):
        return {"type": "custom_tool_call", "call_id": f"call_{number}", "name": "exec", "input": reply.source}
    call = {"call_id": f"call_{number}", "name": reply.name, "arguments": json.dumps(reply.arguments)}
    namespace = _namespace(reply) if reply.server else reply.namespace
    return {"type": "function_call", **call} | ({"namespace": namespace} if namespace else {})


def _responses_events(replies):
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": TOTAL_TOKENS,
    }
    events = [{"type": "response.output_item.done", "item": _responses_item(reply)} for reply in replies]
    events.append({"type": "response.completed", "response": {"id": f"resp_{next(_numbers)}", "usage": usage}})
    return _stream(events)


def _stream(events):
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)


def _chat_completion(replies, body):
    """The content type and the body, streamed if the request asks."""
    calls = [
        {
            "index": index,
            "id": f"call_{next(_numbers)}",
            "type": "function",
            "function": {
                "name": f"{call.server}_{call.name}" if call.server else call.name,
                "arguments": json.dumps(call.arguments),
            },
        }
        for index, call in enumerate(reply for reply in replies if isinstance(reply, Call))
    ]
    text = "".join(reply.text for reply in replies if isinstance(reply, Say))
    message = {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})
    ending = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    head = {"id": f"chatcmpl-{next(_numbers)}", "created": 1, "model": body.get("model")}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": TOTAL_TOKENS,
    }
    if not body.get("stream"):
        whole = {"object": "chat.completion", "choices": [{**ending, "message": message}], "usage": usage}
        return "application/json", json.dumps(head | whole)
    head["object"] = "chat.completion.chunk"
    chunks = [
        head | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        head | {"choices": [{**ending, "delta": {}}], "usage": usage},
    ]
    return "text/event-stream", "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    server_version = "ScriptedModel"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._refuse(HttpError(404, "this scripted model only answers POST"))

    def do_CONNECT(self):
        self.server.model.refused.append(self.path)
        self._refuse(HttpError(403, "tests stay on loopback"))

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        readers = {"responses": _read_responses, "completions": _read_chat, "messages": _read_messages}
        readers |= dict.fromkeys(("generateContent", "streamGenerateContent"), _read_gemini)
        # Gemini's path ends in `MODEL:METHOD`.
        model, _, method = self.path.partition("?")[0].rsplit("/", 1)[-1].rpartition(":")
        read = readers.get(method)
        if read is None:
            return self._refuse(HttpError(404, f"this scripted model has no {self.path}"))
        body = json.loads(content) | ({"model": model} if model else {})
        request = read(body, {name.lower(): value for name, value in self.headers.items()})
        replies = self.server.model.answer(request)
        if isinstance(replies[0], HttpError):
            return self._refuse(replies[0])
        match replies[0]:
            case Raw(dict(whole)):
                return self._send(200, "application/json", json.dumps(whole))
            case Raw(events):
                return self._send(200, "text/event-stream", _stream(events))
        if request.api == "responses":
            return self._send(200, "text/event-stream", _responses_events(replies))
        usage = (INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS)
        if request.api == "messages":
            message = vendor_apis.anthropic_message(replies, body["model"], usage)
            if not body.get("stream"):
                return self._send(200, "application/json", json.dumps(message))
            return self._send(200, "text/event-stream", _stream(vendor_apis.anthropic_events(message)))
        if request.api == "gemini":
            whole = json.dumps(vendor_apis.gemini_response(replies, model, usage))
            if method == "generateContent":
                return self._send(200, "application/json", whole)
            return self._send(200, "text/event-stream", f"data: {whole}\n\n")
        return self._send(200, *_chat_completion(replies, request.body))

    def _refuse(self, error):
        body = json.dumps({"error": {"message": error.message, **error.fields}})
        self._send(error.status, "application/json", body, error.headers)

    def _send(self, status, kind, text, headers=None):
        content = text.encode()
        # The agent may have been stopped while the script was blocked.
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {
                "content-type": kind,
                "content-length": len(content),
                **(headers or {}),
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass
