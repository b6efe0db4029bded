"""The page's server: its routes, and the socket that it listens on."""

import json
import os
import socket
from collections.abc import Callable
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
from graphx.interfaces.web import decisions, views
from graphx.interfaces.web.guard import Guard, refusal
from graphx.protocol import limits
from graphx.protocol.errors import GraphXError, StoreError

_STATIC = Path(__file__).with_name("static")
_LOOPBACK = "127.0.0.1"
_STATUSES = {
    "store_busy": 503,
    "unknown_run": 404,
    "unknown_node": 404,
    "forbidden": 403,
    "already_decided": 409,
}


class WebSite:
    """Listening from the moment that it is made, so that its address works as soon as it is printed."""

    def __init__(self, client: Client, port: int) -> None:
        try:
            self._socket = socket.create_server((_LOOPBACK, port))
        except OSError as error:
            cause = os.strerror(error.errno or 0).lower()
            raise GraphXError(
                "port_unavailable",
                f"cannot listen on port {port}: {cause}",
                "pick another, or leave --port out",
            ) from None
        # Connections inherit this. Without it, each answer's body waits for its headers to be acknowledged.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = self._socket.getsockname()[1]
        self._guard = Guard(Starlette(routes=_routes(client)), port)
        self.url = f"http://{_LOOPBACK}:{port}/?token={self._guard.token}"
        self.invitation = f"http://{_LOOPBACK}:{port}/?ticket={self._guard.ticket}"

    def serve(self) -> None:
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
            except GraphXError as error:
                status = _STATUSES.get(error.code, 500 if isinstance(error, StoreError) else 400)
                return refusal(status, error.code, error.message)

        def answer(run: str, given: T) -> Response:
            # As ASCII, because a diff may hold bytes that are not UTF-8.
            text = json.dumps(msgspec.to_builtins(handler(client, run, given)))
            return Response(text, media_type="application/json")

        return Route(f"/api/runs{path}", endpoint, methods=[method])

    return [
        Route("/", _page),
        Mount("/static", StaticFiles(directory=_STATIC)),
        route("GET", "", views.QueryString, views.runs),
        route("GET", "/{run}", views.QueryString, views.overview),
        route("GET", "/{run}/pulse", views.QueryString, views.pulse),
        route("GET", "/{run}/nodes", views.QueryString, views.nodes),
        route("GET", "/{run}/attempts", views.QueryString, views.attempts),
        route("GET", "/{run}/node", views.QueryString, views.node),
        route("GET", "/{run}/log", views.QueryString, views.log),
        route("GET", "/{run}/diff", views.QueryString, views.diff),
        route("POST", "/{run}/answer", decisions.AnswerForm, decisions.answer),
        route("POST", "/{run}/tell", decisions.TellForm, decisions.tell),
        route("POST", "/{run}/pause", decisions.DecisionForm, decisions.pause),
        route("POST", "/{run}/resolve", decisions.ResolveForm, decisions.resolve),
        route("POST", "/{run}/resume", decisions.ResumeForm, decisions.resume),
        route("POST", "/{run}/cancel", decisions.DecisionForm, decisions.cancel),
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
