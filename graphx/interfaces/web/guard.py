"""Who may use the page. Any site that the user visits can send requests to loopback, and so can other users."""

import json
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_NAMES = ("127.0.0.1", "localhost")


def refusal(status: int, code: str, message: str, **more: object) -> Response:
    # As ASCII, because a file's name may hold bytes that are not UTF-8.
    text = json.dumps({"error": {"code": code, "message": message, **more}})
    return Response(text, status, media_type="application/json")


class Guard:
    """There is no cookie, because a browser would send it to every other port of this machine too."""

    def __init__(self, app: ASGIApp, port: int) -> None:
        self._app = app
        self.token = secrets.token_urlsafe(32)
        # Other users can read a browser's command line, so it gets this, which buys the token once.
        self.ticket: str | None = secrets.token_urlsafe(32)
        self._hosts = {f"{name}:{port}" for name in _NAMES} | set(_NAMES if port == 80 else ())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._intercept(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        host, path = request.headers.get("host", "").lower(), request.scope["path"]
        if host not in self._hosts:
            return refusal(403, "forbidden", "this is not the page's host and port; use the printed address")
        if request.headers.get("origin") not in (None, f"http://{host}"):
            return refusal(403, "forbidden", "requests from other sites are refused")
        if path == "/" and _matches(request.query_params.get("ticket"), self.ticket):
            self.ticket = None
            return RedirectResponse(f"/?token={self.token}", 303)
        # These hold no data, and without a token the page says how to get one.
        if path == "/" or path.startswith("/static/"):
            return None
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if not _matches(bearer, self.token):
            message = "the token is missing or out of date; open the address that `graphx ui` printed"
            return refusal(401, "unauthorized", message)
        return None


def _matches(given: str | None, secret: str | None) -> bool:
    return bool(given and secret and secrets.compare_digest(given.encode(), secret.encode()))
