"""What a request must pass before it is read: who sent it, how large it is, and whether there is room for it."""

import secrets
from collections.abc import Collection

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse, RedirectResponse, Response
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MEGABYTES = 100  # of a file
FORM_BYTES = 1 << 16  # that a form may add to its file
QUEUE = 16  # images in hand at once
LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
OPEN = (("GET", "/health"), ("POST", "/predict"), ("GET", "/openapi.json"))  # none of these reaches the workspace
HEADERS = {
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",  # no patient's picture stays in a browser's cache
}


def refusal(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": detail}, status, headers)


def _host_name(host: str) -> str:
    name, _, port = host.rpartition(":")
    return (name if port.isdecimal() else host).lower()


class Access:
    """Refuses the requests that other sites' pages make, and those that lack the token.

    A server that ``is_local`` needs no token for the ``OPEN`` routes. It answers only to the loopback names, since a
    site can point a name of its own at this computer.
    """

    def __init__(self, app: ASGIApp, token: str, is_local: bool) -> None:
        self.app, self.token, self.is_local = app, token, is_local

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        request = Request(scope)
        handler = self._of_other_site(request) or self._without_token(request) or self.app
        await handler(scope, receive, send_with_headers)

    def _of_other_site(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if self.is_local and _host_name(host) not in LOOPBACK_NAMES:
            return refusal(403, "This app answers only as 127.0.0.1 or localhost. For other names, use --host.")
        is_link = request.method == "GET" and request.scope["path"] == "/"
        is_embedded = request.headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link
        if is_embedded or origin not in (None, f"http://{host}", f"https://{host}"):
            return refusal(403, "Requests from other sites are refused.")
        return None

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(errors="replace"), self.token.encode())

    def _without_token(self, request: Request) -> Response | None:
        """A browser brings the token once, in the address, and is then given a cookie."""
        if self.is_local and (request.method, request.scope["path"]) in OPEN:
            return None
        cookie = f"dinodental-{request.scope['server'][1]}"  # browsers do not keep one host's ports apart
        in_address = self._is_token(request.query_params.get("token"))
        if in_address and request.scope["path"] == "/":
            response = RedirectResponse("/", 303)
            response.set_cookie(cookie, self.token, httponly=True, samesite="lax")
            return response
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        in_header = scheme.lower() == "bearer" and self._is_token(bearer)
        if in_address or in_header or self._is_token(request.cookies.get(cookie)):
            return None
        detail = "This needs the token. Open the address that `dinodental serve` printed, or send it as a Bearer token."
        return refusal(401, detail, {"WWW-Authenticate": "Bearer"})


class Limits:
    """Bounds each request's body, and the number of uploads to the ``queued`` paths that are in hand."""

    def __init__(self, app: ASGIApp, queued: Collection[str]) -> None:
        self.app, self.queued, self.in_hand = app, queued, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        limit, received = (MEGABYTES << 20) + FORM_BYTES, 0
        too_large = f"The file is above the limit of {MEGABYTES} MB. Save it at a smaller size."

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:  # a body in chunks declares no length
                raise HTTPException(413, too_large)
            return message

        if int(Request(scope).headers.get("content-length", 0)) > limit:
            return await refusal(413, too_large)(scope, receive, send)
        if scope["method"] != "POST" or scope["path"] not in self.queued:
            return await self.app(scope, receive_within_limit, send)
        if self.in_hand >= QUEUE:
            busy = refusal(503, f"{QUEUE} images are waiting already. Try again shortly.", {"Retry-After": "2"})
            return await busy(scope, receive, send)
        self.in_hand += 1
        try:
            await self.app(scope, receive_within_limit, send)
        finally:
            self.in_hand -= 1
