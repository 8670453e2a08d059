"""What each path answers."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from monitor.errors import InputError, MonitorError
from monitor.outputs.prometheus.exposition import asks_for_openmetrics
from monitor.outputs.status import Status
from monitor.outputs.web.access import Access
from monitor.outputs.web.documents import (
    COMPARISON,
    HISTORY,
    METRICS,
    OPENMETRICS,
    PAGE,
    PAGE_DATA,
    REPORT,
    Document,
    Parameters,
    Renderer,
)

STALLED_AFTER_SECONDS = 300  # far above the longest merge
STALE_AFTER_SECONDS = 30
_REQUEST_SECONDS = 0.03  # the least between two requests of a kind; a full queue clears within 4 s
_CHUNK_BYTES = 1 << 16
_PROBES = ("/-/healthy", "/-/ready")


class Routes:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._for_scrapes, self._for_others = Renderer(), Renderer()  # a long period must not delay a scrape
        self._status: Status | None = None
        self._published_at = time.monotonic()
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def publish(self, status: Status) -> None:
        self._status, self._published_at = status, time.monotonic()

    def close(self) -> None:
        self._for_scrapes.close()
        self._for_others.close()

    def application(self) -> web.Application:
        @web.middleware
        async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
            allowed = request.path in _PROBES or self._access.allows(request.headers.get("Authorization", ""))
            # A flood would take the interpreter from the engine. It queues apart from probes and scrapes.
            queue = request.path if allowed and request.path in (*_PROBES, "/metrics") else ""
            async with self._queues[queue]:
                await asyncio.sleep(_REQUEST_SECONDS)
            if not allowed:
                raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="classifier-monitor"'})
            return await handler(request)

        app = web.Application(middlewares=[admit])
        app.router.add_get("/-/healthy", self._healthy)
        app.router.add_get("/-/ready", self._ready)
        app.router.add_get("/", self._page)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/api/v1/report", partial(self._api, REPORT))
        app.router.add_get("/api/v1/history", partial(self._api, HISTORY))
        app.router.add_get("/api/v1/compare", partial(self._api, COMPARISON))
        return app

    async def _healthy(self, _: web.Request) -> web.Response:
        if self._status and time.monotonic() - self._published_at > STALLED_AFTER_SECONDS:
            raise web.HTTPServiceUnavailable(text="the engine's loop has stalled\n")
        return web.Response(text="ok\n")

    async def _ready(self, _: web.Request) -> web.Response:
        self._current()
        return web.Response(text="ok\n")

    async def _page(self, request: web.Request) -> web.StreamResponse:
        """The page's data is at the page's own address, so that it needs no knowledge of a proxy's prefix."""
        given = tuple((name, value) for name, value in request.query.items() if name != "data")
        return await self._serve(
            request, self._for_others, PAGE_DATA if "data" in request.query else PAGE, given
        )

    async def _metrics(self, request: web.Request) -> web.StreamResponse:
        document = OPENMETRICS if asks_for_openmetrics(request.headers.get("Accept", "")) else METRICS
        return await self._serve(request, self._for_scrapes, document, ())

    async def _api(self, document: Document, request: web.Request) -> web.StreamResponse:
        return await self._serve(request, self._for_others, document, tuple(request.query.items()))

    async def _serve(
        self, request: web.Request, renderer: Renderer, document: Document, given: Parameters
    ) -> web.StreamResponse:
        gzipped = "gzip" in request.headers.get("Accept-Encoding", "")
        try:
            body = memoryview(await renderer.body(document, given, self._current(), gzipped))
        except InputError as error:
            raise web.HTTPBadRequest(
                text=f"{error}\n", headers={"X-Content-Type-Options": "nosniff"}
            ) from None
        except MonitorError as error:
            raise web.HTTPServiceUnavailable(text=f"{error}\n") from None
        headers = {
            "Content-Type": document.content_type,
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        response = web.StreamResponse(headers=headers | ({"Content-Encoding": "gzip"} if gzipped else {}))
        response.content_length = len(body)
        with suppress(ConnectionError):
            await response.prepare(request)
            # In chunks, so that a slow reader is not given a copy of it all.
            for start in range(0, len(body) if request.method != "HEAD" else 0, _CHUNK_BYTES):
                await response.write(body[start : start + _CHUNK_BYTES])
        return response

    def _current(self) -> Status:
        """The last status of a loop that is stuck still says that it is caught up."""
        if (status := self._status) is None:
            raise web.HTTPServiceUnavailable(text="opening the state folder\n")
        if status.pipeline and time.monotonic() - self._published_at > STALE_AFTER_SECONDS:
            return replace(status, pipeline=replace(status.pipeline, caught_up=False))
        return status
