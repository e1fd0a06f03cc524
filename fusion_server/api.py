"""HTTP and the WebSocket. They only read what the service has published."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import orjson
from fastapi import FastAPI, HTTPException, Query, Response, WebSocket, WebSocketDisconnect
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from common.site import Site
from fusion_server.access import Access
from fusion_server.service import Service
from fusion_server.site_view import describe_site

DASHBOARD = Path(__file__).with_name("dashboard")
PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'"}
PLAN_TYPES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".svg": "image/svg+xml",
    ".webp": "image/webp",
}


def plan_response(site: Site) -> Response:
    if not (site.plan and (path := site.path(site.plan)).is_file() and path.suffix.lower() in PLAN_TYPES):
        raise HTTPException(404, "the site file names no `plan`, or that is no PNG, JPEG, SVG or WebP file")
    return FileResponse(
        path, headers={"Content-Security-Policy": "sandbox"}, media_type=PLAN_TYPES[path.suffix.lower()]
    )


def _json(content: str | bytes, status: int = 200) -> Response:
    return Response(content, status, {"Cache-Control": "no-store"}, "application/json")


def create_app(service: Service) -> FastAPI:
    listeners: set[asyncio.Event] = set()
    site_json = orjson.dumps(describe_site(service.site))

    def wake() -> None:
        for listener in listeners:
            listener.set()

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        loop, quiet = asyncio.get_running_loop(), service.on_snapshot

        def notify() -> None:
            with contextlib.suppress(RuntimeError):  # the loop has just closed
                if listeners:
                    loop.call_soon_threadsafe(wake)

        service.on_snapshot = notify
        yield
        service.on_snapshot = quiet

    app = FastAPI(title="Sigmatrack", version=version("sigmatrack"), lifespan=lifespan, redoc_url=None)
    app.add_middleware(Access)
    app.mount("/static", StaticFiles(directory=DASHBOARD))

    @app.get("/", include_in_schema=False)
    async def dashboard() -> Response:
        return FileResponse(DASHBOARD / "index.html", headers=PAGE_HEADERS)

    @app.get("/healthz")
    async def healthz() -> Response:
        """200 while the tracker is running, else 503."""
        return _json('{"status":"ok"}') if service.healthy else _json('{"status":"stalled"}', 503)

    @app.get("/api/v1/tracks")
    async def tracks() -> Response:
        """The live tracks, predicted to `time`. Each has a position, a velocity and the position's covariance."""
        return _json(service.snapshot.json)

    @app.get("/api/v1/nodes")
    async def nodes() -> Response:
        """Each camera's state, rate, delay, clock offset, bias, counters and warnings."""
        return _json(service.nodes_json)

    @app.get("/api/v1/site")
    async def site() -> Response:
        """The bounds, kinds, zones and lines, and each camera's position and footprint."""
        return _json(site_json)

    async def send_snapshots(socket: WebSocket, fresh: asyncio.Event, observations: bool, rate: float | None) -> None:
        with contextlib.suppress(WebSocketDisconnect, RuntimeError):  # RuntimeError: it closed during a send
            while True:
                fresh.clear()
                await socket.send_text(
                    service.snapshot.json_with_observations if observations else service.snapshot.json
                )
                if rate:
                    await asyncio.sleep(1 / rate)
                await fresh.wait()

    @app.websocket("/api/v1/stream")
    async def stream(
        socket: WebSocket, observations: bool = False, rate: Annotated[float | None, Query(ge=0.01)] = None
    ) -> None:
        """Each new snapshot. A slow client skips to the newest."""
        await socket.accept()
        listeners.add(fresh := asyncio.Event())
        sender = asyncio.create_task(send_snapshots(socket, fresh, observations, rate))
        try:
            while (await socket.receive())["type"] != "websocket.disconnect":
                pass
        finally:
            listeners.remove(fresh)
            sender.cancel()

    return app
