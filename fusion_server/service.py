"""The one thread that owns the ZeroMQ socket and the tracker, and publishes snapshots for everybody else."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from pathlib import Path

import orjson
import zmq

from common import wire
from common.errors import UserError
from common.keys import KeyFolder
from common.manifest import model_hash, tracker_settings
from common.notify import Watchdog
from common.site import Site
from fusion_server.gate import Gate
from fusion_server.ingest import Ingest
from fusion_server.lanes import CommitHook, Lanes
from fusion_server.snapshot import Snapshot
from fusion_server.timeline import Timeline

BATCH = 128  # messages between two looks at the clock
IDLE_S = 0.1  # a snapshot is published at least this often
SNAPSHOT_S_PER_TRACK = 25e-6  # and at most so often that serialising takes about a tenth of the time
COMMIT_S = 0.01
NODES_S = 0.5
REBASE_SLICE = 1500  # detections
REBASE_SHARE = 0.08  # of the thread's time
DISCONNECT_BYTES = 16 << 20  # ZeroMQ drops the sender of a larger message before it takes the memory
NOBLOCK = int(zmq.NOBLOCK)


class Service:
    def __init__(
        self,
        site: Site,
        model: Path | None,
        listen: str,
        timeline: Timeline | None = None,
        on_commit: CommitHook | None = None,
        keys: KeyFolder | None = None,
    ) -> None:
        self.site, self._timeline, self._watchdog = site, timeline or Timeline(), Watchdog()
        key = keys.server_key(listen) if keys else None
        self.lanes = Lanes(site, tracker_settings(site, model), on_commit)
        self._ingest = Ingest(site, self.lanes, self._timeline, model_hash(model) if model else None)
        self._names = site.camera_names, site.kinds
        self.on_snapshot: Callable[[], None] = lambda: None
        self.stopping = threading.Event()
        self._committed_s = self._described_s = self._rebase_from_s = -math.inf
        self._unpublished, self._rebase_cost_s = False, 0.0

        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.linger, self._socket.maxmsgsize, self._socket.backlog = 0, DISCONNECT_BYTES, 4096
        self._gate = Gate(self._socket, key, keys) if key and keys else None
        try:
            self._socket.bind(listen)
        except zmq.ZMQError as error:
            self._close()
            cause = zmq.strerror(error.errno or 0).lower()
            raise UserError(f"can't listen on {listen} ({cause}); give --listen like tcp://127.0.0.1:5571") from None
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._publish()
        self._describe_nodes()

    def _close(self) -> None:
        if self._gate:
            self._gate.close()
        self._context.destroy()

    @property
    def healthy(self) -> bool:
        return time.monotonic() - self._published_s < 5

    @property
    def _snapshot_due_s(self) -> float:
        return self._published_s + (SNAPSHOT_S_PER_TRACK * len(self.snapshot.report) if self._unpublished else IDLE_S)

    def run(self) -> None:
        """Work until `stopping` is set, then commit what is still buffered."""
        try:
            while not self.stopping.is_set():
                self._turn()
            while self._receive() == BATCH and self.healthy:
                pass
            self.lanes.commit(math.inf)
        finally:
            self._close()

    def _turn(self) -> None:
        now, due = time.monotonic(), self._snapshot_due_s
        if self.lanes.needs_rebase:
            due = min(due, self._rebase_from_s)
        if self._socket.poll(math.ceil(1000 * max(0.0, due - now))):
            self._receive()
        now = time.monotonic()
        if now >= self._snapshot_due_s:
            self._publish()
        if now - self._committed_s >= COMMIT_S:
            self._committed_s = now
            self.lanes.commit(self._timeline.now())
        if self.lanes.needs_rebase and now >= self._rebase_from_s:
            self._rebase()
        if now - self._described_s >= NODES_S:
            self._describe_nodes()

    def _receive(self) -> int:
        socket, ingest, now_s, count = self._socket, self._ingest, self._timeline.now(), 0
        try:
            for count in range(1, BATCH + 1):  # noqa: B007
                route, part = socket.recv(NOBLOCK), socket.recv(NOBLOCK, copy=False)
                if part.more:
                    socket.recv_multipart(copy=False)
                    ingest.refuse(route, "malformed", now_s)
                elif pong := ingest.take(route, part.bytes, now_s, self._gate.speaker(part) if self._gate else None):
                    socket.send_multipart([route, wire.encode(pong)], NOBLOCK)
        except zmq.Again:
            count -= 1
        if ingest.accepted:
            self.lanes.show(ingest.accepted)
            ingest.accepted, self._unpublished = [], True
        return count

    def _rebase(self) -> None:
        started = time.monotonic()
        complete = self.lanes.rebase(REBASE_SLICE)
        self._rebase_cost_s += time.monotonic() - started
        if complete:
            self._rebase_from_s = time.monotonic() + self._rebase_cost_s / REBASE_SHARE
            self._rebase_cost_s, self._unpublished = 0.0, True

    def _publish(self) -> None:
        now_s, newest = self._timeline.now(), [node.newest for node in self._ingest.nodes.values()]
        self.snapshot = Snapshot(now_s, self.lanes.live.report(now_s), newest, *self._names)
        self._published_s, self._unpublished = time.monotonic(), False
        self.on_snapshot()

    def _describe_nodes(self) -> None:
        self._described_s = time.monotonic()
        self._watchdog.alive()
        if self._gate:
            self._gate.refresh()
            if self._gate.strangers:
                self._ingest.refused["unknown key"] = self._gate.strangers
        self.nodes_json = orjson.dumps(self._ingest.describe(self._timeline.now()))
