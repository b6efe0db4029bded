"""The page's server: its routes, and how it answers a fault."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from graphx.application.client import Client
from graphx.interfaces.web import decisions
from graphx.interfaces.web.cards import Shown, what_became
from graphx.interfaces.web.forms import FormError
from graphx.interfaces.web.guard import Guard, refusal
from graphx.interfaces.web.listening import LOOPBACK, listen
from graphx.interfaces.web.views import QueryString, changes, lists, node, records, run
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError, StoreError
from graphx.protocol.search import RunQuery

_STATIC = Path(__file__).with_name("static")
# Each is served under its name.
_READS = (
    *(run.pulse, run.nodes, run.attempts, node.node, node.log, changes.changes, changes.file),
    *(records.inputs, records.evidence, records.receipt, records.artifacts, records.artifact),
)
_STATUSES = {
    "store_busy": 503,
    "unknown_run": 404,
    "unknown_node": 404,
    "forbidden": 403,
    "already_decided": 409,
    "outdated": 409,
}


class WebSite:
    """Listening from the moment that it is made, so that its address works as soon as it is printed."""

    def __init__(self, client: Client, port: int | None) -> None:
        self._client, self._socket = client, listen(client.home, port)
        port = int(self._socket.getsockname()[1])
        self._guard = Guard(Starlette(routes=_routes(client)), port)
        self.url = f"http://{LOOPBACK}:{port}/?token={self._guard.token}"
        self.invitation = f"http://{LOOPBACK}:{port}/?ticket={self._guard.ticket}"

    def serve(self) -> None:
        threading.Thread(target=self._prepare_search, daemon=True).start()
        config = uvicorn.Config(
            self._guard,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=30,
            timeout_graceful_shutdown=2,
        )
        uvicorn.Server(config).run([self._socket])

    def _prepare_search(self) -> None:
        """A search first indexes the runs that are new. It reports a fault itself."""
        with suppress(GraphXError):
            self._client.search_runs(RunQuery("any"), 1)


def _routes(client: Client) -> list[BaseRoute]:
    def route[T](method: str, path: str, asked: type[T], handler: Callable[[Client, str, T], object]) -> Route:
        async def endpoint(request: Request) -> Response:
            try:
                if method == "GET":
                    given = msgspec.convert(dict(request.query_params), asked, strict=False)
                else:
                    given = msgspec.json.decode(await _body(request), type=asked)
                return await run_in_threadpool(answer, request.path_params.get("run", ""), given)
            except (msgspec.MsgspecError, UnicodeDecodeError) as error:
                return refusal(400, "invalid_input", f"the request is not valid: {error}")
            except FormError as error:
                return refusal(400, error.code, error.message, fields=error.problems)
            except GraphXError as error:
                status = _STATUSES.get(error.code, 500 if isinstance(error, StoreError) else 400)
                return refusal(status, error.code, error.message)

        def answer(reference: str, given: T) -> Response:
            # As ASCII, because a diff may hold bytes that are not UTF-8.
            text = json.dumps(msgspec.to_builtins(handler(client, reference, given)))
            return Response(text, media_type="application/json")

        return Route(f"/api{path}", endpoint, methods=[method])

    return [
        Route("/", _page),
        Mount("/static", StaticFiles(directory=_STATIC)),
        route("GET", "/runs", RunQuery, lists.runs),
        route("GET", "/needs", QueryString, lists.needs),
        route("GET", "/runs/{run}", QueryString, run.overview),
        route("GET", "/runs/{run}/became", Shown, what_became),
        *(route("GET", f"/runs/{{run}}/{each.__name__}", QueryString, each) for each in _READS),
        route("POST", "/runs/{run}/answer", decisions.AnswerForm, decisions.answer),
        route("POST", "/runs/{run}/reply", decisions.ReplyForm, decisions.reply),
        route("POST", "/runs/{run}/guide", decisions.GuidanceForm, decisions.guide),
        route("POST", "/runs/{run}/pause", decisions.Form, decisions.pause),
        route("POST", "/runs/{run}/resolve", decisions.ResolveForm, decisions.resolve),
        route("POST", "/runs/{run}/resume", decisions.ResumeForm, decisions.resume),
        route("POST", "/runs/{run}/cancel", decisions.Form, decisions.cancel),
        route("POST", "/runs/{run}/undo", decisions.UndoForm, decisions.undo),
    ]


async def _page(_: Request) -> Response:
    return FileResponse(_STATIC / "index.html")


async def _body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limits.VALUE_BYTES:
            raise GraphXError("invalid_input", f"the request is over {limits.VALUE_BYTES // limits.MB} MB")
    return bytes(body)
