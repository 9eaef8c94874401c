"""ASGI middleware for the request size limit and the security headers."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crowd.web.sessions import MTURK_ORIGIN_SOURCES

MAX_BODY_BYTES = 32_000
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; media-src blob:; img-src data:; base-uri 'none'; "
        f"form-action {' '.join(MTURK_ORIGIN_SOURCES)} https://*.mturk.com; "
        "frame-ancestors https://*.mturk.com"
    ),
    "Referrer-Policy": "no-referrer",  # the page's URL contains a worker id
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class SecurityMiddleware:
    """Rejects an oversized body before reading it, and adds `SECURITY_HEADERS` to responses."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Respond with 411 or 413, or pass the request to the wrapped application."""

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        app, headers = self.app, Headers(raw=scope.get("headers", []))
        if "transfer-encoding" in headers:
            app = JSONResponse({"detail": "Send a Content-Length."}, 411)
        elif int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            app = JSONResponse({"detail": f"The limit is {MAX_BODY_BYTES:,} bytes."}, 413)
        await app(scope, receive, send_with_headers)
