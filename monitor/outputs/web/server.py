"""What each path answers, from aiohttp on a thread of its own, within limits that protect the engine."""

import asyncio
import logging
import socket
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from monitor.addresses import Address
from monitor.config.outputs import Web
from monitor.errors import InputError, MonitorError
from monitor.outputs.prometheus.exposition import asks_for_openmetrics
from monitor.outputs.status import FleetStatus, Status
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
    FleetDocuments,
    Parameters,
    Renderer,
    RenderPace,
    Shown,
)
from monitor.outputs.web.published import NO_SNIFFING, Published
from monitor.units import MINUTE, SECOND

log = logging.getLogger(__name__)

_RECEIVE_BUFFER_BYTES = 8192  # aiohttp parses all that one read brings, before any middleware can stop it
_CHUNK_BYTES = 1 << 16
_PROBES = ("/-/healthy", "/-/ready")

# A request that does not parse would be logged with its bytes, which may hold a password.
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))


@dataclass(frozen=True)
class WebLimits:
    """Durations are in milliseconds."""

    connections: int = 128
    headers: int = 64  # aiohttp allows each 8,190 bytes
    header_bytes: int = 32 * 1024  # all together
    between_connections: int = 2
    between_requests: int = 30  # of a kind; a full queue clears within 4 s
    stale_after: int = 30 * SECOND  # with nothing published for so long, the monitor is not caught up
    stalled_after: int = 5 * MINUTE  # and then not healthy; far above the longest merge
    reread_secrets_after: int = 10 * SECOND
    rendering: RenderPace = field(default_factory=RenderPace)


def _monotonic() -> float:
    return time.monotonic() * SECOND


class WebServer:
    """Serves the status that was last given to `publish`; until then, only the health probe succeeds.

    It listens from construction until `close`. Construction raises `InputError` for settings that cannot
    work, and `MonitorError` for an address that cannot be bound. With port 0, `address` has the port chosen.
    `publish` never blocks, and any thread may call it. `clock` gives milliseconds, and never goes back.
    """

    def __init__(
        self,
        address: Address,
        settings: Web | None = None,
        limits: WebLimits | None = None,
        clock: Callable[[], float] = _monotonic,
    ) -> None:
        self._limits = limits or WebLimits()
        self._access = Access(settings or Web(), self._limits.reread_secrets_after, clock)
        self._listener = _Listener(address, self._limits)
        host, port = self._listener.getsockname()[:2]
        self.address = Address(address.host or host, port)
        self.url = f"{'https' if self._access.tls else 'http'}://{self.address}"
        self._routes = _Routes(self._access, self._limits, clock)
        self.publish = self._routes.publish
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._serve()], name="web", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        self._loop.close()
        self._routes.close()

    async def _serve(self) -> None:
        @web.middleware
        async def read_no_more(request: web.Request, handler: Handler) -> web.StreamResponse:
            """No route reads a body, and aiohttp would keep pipelined requests in memory."""
            transport = request.transport
            if transport:
                transport.pause_reading()
                self._listener.answering[transport.get_extra_info("socket").fileno()] = request.protocol
            if sum(len(name) + len(value) for name, value in request.raw_headers) > self._limits.header_bytes:
                return web.Response(status=431)  # raising would keep the request until a garbage collection
            return await handler(request)

        app = self._routes.application()
        app.middlewares.insert(0, read_no_more)
        app.on_response_prepare.append(_close_afterwards)
        runner = web.AppRunner(
            app,
            access_log=None,
            logger=log,
            max_headers=self._limits.headers,
            shutdown_timeout=1,
            lingering_time=0,
            handler_cancellation=True,
        )
        await runner.setup()
        # asyncio accepts `backlog` clients in one go, which would evict some before they are read.
        await web.SockSite(runner, self._listener, ssl_context=self._access.tls, backlog=1).start()
        self._listener.listen(1024)
        await self._closing.wait()
        await runner.cleanup()


async def _close_afterwards(_: web.Request, response: web.StreamResponse) -> None:
    response.force_close()
    response.headers["Connection"] = "close"


class _Routes:
    def __init__(self, access: Access, limits: WebLimits, clock: Callable[[], float]) -> None:
        self._access, self._limits = access, limits
        self._for_scrapes = Renderer(limits.rendering, clock)  # a long period must not delay a scrape
        self._for_others = Renderer(limits.rendering, clock)
        self._of_fleet = FleetDocuments(clock)
        self._published = Published(limits.stale_after, clock)
        self.publish = self._published.publish
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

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
                await asyncio.sleep(self._limits.between_requests / SECOND)
            if not allowed:
                raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="classifier-monitor"'})
            return await handler(request)

        app = web.Application(middlewares=[admit])
        app.router.add_get("/-/healthy", self._healthy)
        app.router.add_get("/-/ready", self._ready)
        app.router.add_get("/", self._page)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_get("/api/v1/report", partial(self._of_task, REPORT))
        app.router.add_get("/api/v1/history", partial(self._of_task, HISTORY))
        app.router.add_get("/api/v1/compare", partial(self._of_task, COMPARISON))
        return app

    async def _healthy(self, _: web.Request) -> web.Response:
        if self._published.age() > self._limits.stalled_after:
            raise web.HTTPServiceUnavailable(text="the engine's loop has stalled\n")
        return web.Response(text="ok\n")

    async def _ready(self, _: web.Request) -> web.Response:
        self._published.current()
        return web.Response(text="ok\n")

    async def _page(self, request: web.Request) -> web.StreamResponse:
        """The page's data is at the page's own address, so that it needs no knowledge of a proxy's prefix."""
        status, wants_data = self._published.current(), "data" in request.query
        if isinstance(status, FleetStatus) and "task" not in request.query and not wants_data:
            return await self._serve(request, self._for_others, self._of_fleet.page, (), status)
        return await self._of_task(PAGE_DATA if wants_data else PAGE, request)

    async def _metrics(self, request: web.Request) -> web.StreamResponse:
        status = self._published.current()
        openmetrics = asks_for_openmetrics(request.headers.get("Accept", ""))
        if isinstance(status, FleetStatus):
            document = self._of_fleet.openmetrics if openmetrics else self._of_fleet.metrics
            return await self._serve(request, self._for_scrapes, document, (), status)
        of_task = OPENMETRICS if openmetrics else METRICS
        return await self._serve(request, self._for_scrapes, of_task, (), status)

    async def _of_task(self, document: Document[Status], request: web.Request) -> web.StreamResponse:
        """`task` stays among the parameters, since they tell one rendering from another."""
        status = self._published.task(request.query.getall("task", []))
        given = tuple(each for each in request.query.items() if each[0] != "data" or document != PAGE_DATA)
        return await self._serve(request, self._for_others, document, given, status)

    async def _serve(
        self,
        request: web.Request,
        renderer: Renderer,
        document: Document[Shown],
        given: Parameters,
        status: Shown,
    ) -> web.StreamResponse:
        gzipped = "gzip" in request.headers.get("Accept-Encoding", "")
        try:
            body = memoryview(await renderer.body(document, given, status, gzipped))
        except InputError as error:
            raise web.HTTPBadRequest(text=f"{error}\n", headers=NO_SNIFFING) from None
        except MonitorError as error:
            raise web.HTTPServiceUnavailable(text=f"{error}\n") from None
        headers = {"Content-Type": document.content_type, "Cache-Control": "no-store", **NO_SNIFFING}
        response = web.StreamResponse(headers=headers | ({"Content-Encoding": "gzip"} if gzipped else {}))
        response.content_length = len(body)
        with suppress(ConnectionError):
            await response.prepare(request)
            # In chunks, so that a slow reader is not given a copy of it all.
            for start in range(0, len(body) if request.method != "HEAD" else 0, _CHUNK_BYTES):
                await response.write(body[start : start + _CHUNK_BYTES])
        return response


class _Listener(socket.socket):
    """Limits connections, which aiohttp does not; nor does it see those that are still in a TLS handshake.

    When full, an old connection is closed, so that slow clients cannot lock a scrape or probe out.
    """

    def __init__(self, address: Address, limits: WebLimits) -> None:
        both = not address.host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both or ":" in address.host else socket.AF_INET
        try:
            super().__init__(
                fileno=socket.create_server(address, family=family, dualstack_ipv6=both).detach()
            )
        except OSError as error:
            raise MonitorError(f"cannot listen on {address}: {error.strerror}; set --listen") from None
        self.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER_BYTES)  # clients inherit it
        self._limits = limits
        self._clients: list[socket.socket] = []
        self.answering: dict[int, web.RequestHandler] = {}  # by file descriptor

    def accept(self) -> tuple[socket.socket, Any]:
        # A flood of connections would take the interpreter from the engine.
        time.sleep(self._limits.between_connections / SECOND)
        newest, peer = super().accept()
        self.answering.pop(newest.fileno(), None)
        self._clients = [client for client in self._clients if client.fileno() >= 0] + [newest]
        if len(self._clients) > self._limits.connections:
            # The others may not have had the time to ask.
            older = self._clients[: self._limits.connections // 2]
            self._evict(min(older, key=lambda client: client.fileno() in self.answering))
        return newest, peer

    def _evict(self, client: socket.socket) -> None:
        self._clients.remove(client)
        with suppress(OSError):  # it has already gone
            client.shutdown(socket.SHUT_RDWR)
        handler = self.answering.pop(client.fileno(), None)
        if handler:
            handler.force_close()  # it no longer reads, so it would not notice
