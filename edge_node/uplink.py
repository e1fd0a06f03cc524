"""A node's link to the server. Sending never blocks: what can't go now is dropped and counted."""

from __future__ import annotations

import logging
import math
import uuid
from typing import Any, Callable

import zmq

from common import wire
from common.errors import UserError
from common.observations import Array
from edge_node.clock import ServerClock

log = logging.getLogger(__name__)

PING_S = 0.5
FIRST_PING_S = 0.05  # until the server answers
STATUS_S = 1.0
SILENCE_S = 4.0  # after which the socket is rebuilt, since TCP may take minutes to notice a dead link


class Uplink:
    """`describe` gives the status fields that the link itself doesn't know."""

    def __init__(
        self, endpoint: str, camera: str, describe: Callable[[], dict[str, Any]], clock: ServerClock | None = None
    ) -> None:
        self._endpoint, self._camera, self._describe = endpoint, camera, describe
        self.clock = clock or ServerClock()
        self.playing_s: float | None = None  # set by a node that plays a file
        self.shift_s: float | None = None  # and the server's answer
        self._boot, self._sequence, self._unsent = uuid.uuid4().hex[:12], 0, 0
        self._pinged_s = self._reported_s = -math.inf
        self._answering: bool | None = None
        self._context = zmq.Context()
        self._connect()

    def _connect(self) -> None:
        self._socket = self._context.socket(zmq.DEALER)
        self._socket.immediate = True  # no queue of stale frames while the server is down
        self._socket.linger, self._socket.sndhwm, self._socket.maxmsgsize = 0, 200, 4096
        self._heard_s = self.clock.monotonic()
        try:
            self._socket.connect(self._endpoint)
        except zmq.ZMQError:
            self._context.destroy()
            raise UserError(f"{self._endpoint!r} is no address; write it like {wire.DEFAULT_ENDPOINT}") from None

    def playback_s(self) -> float:
        """The recording time that is due now; minus infinity until a recent answer vouches for our clock."""
        if self.shift_s is None or abs(self.clock.monotonic() - self._heard_s) > 2.5 * PING_S or not self._answering:
            return -math.inf
        return self.clock.now() - self.shift_s

    def _send(self, message: wire.Message) -> bool:
        try:
            self._socket.send(wire.encode(message), zmq.NOBLOCK)
        except zmq.Again:
            return False
        return True

    def send(self, time_s: float, objects: Array) -> None:
        """Send a frame captured at `time_s` on the server's clock."""
        self._unsent += not self._send(wire.ObservationsMessage(self._camera, self._sequence, time_s, objects))
        self._sequence += 1

    def _report(self, ended: bool = False) -> bool:
        fields = self._describe()
        fields["counters"] = {**fields.get("counters", {}), "frames": self._sequence, "unsent": self._unsent}
        fields.update(clock_offset_s=self.clock.wall_offset_s(), round_trip_s=self.clock.round_trip_s)
        status = wire.NodeStatus(boot=self._boot, ended=ended, **fields)
        return self._send(wire.StatusMessage(self._camera, status))

    def tend(self, wait_s: float = 0.0) -> None:
        """Keep up pings and status, and wait up to `wait_s` for an answer. Call it at least once a frame."""
        now = self.clock.monotonic()
        if abs(now - self._heard_s) > SILENCE_S:
            if self._answering is not False:
                log.warning("%s: no answer from %s; still trying", self._camera, self._endpoint)
            self._answering = False
            self._socket.close()
            self._connect()
        if abs(now - self._reported_s) >= STATUS_S and self._report():
            self._reported_s = now
        waiting = not self._answering or (self.playing_s is not None and self.shift_s is None)
        if abs(now - self._pinged_s) >= (FIRST_PING_S if waiting else PING_S):
            self._pinged_s = now
            self._send(wire.Ping(self._camera, now, self.playing_s))
        timeout_ms = math.ceil(1000 * min(max(wait_s, 0), FIRST_PING_S))
        while self._socket.poll(timeout_ms):
            self._receive()
            timeout_ms = 0

    def _receive(self) -> None:
        try:
            pong = wire.decode(self._socket.recv())
        except wire.WireError as error:
            raise UserError(f"{self._endpoint} gives an unreadable answer ({error}); run one release on both") from None
        if not isinstance(pong, wire.Pong):
            return
        if pong.error:
            raise UserError(f"the server refuses camera {self._camera!r}: {pong.error}")
        if self._answering is False:
            log.info("%s: the server answers", self._camera)
        self.clock.learn(pong.sent_s, pong.server_s)
        self.shift_s, self._heard_s, self._answering = pong.shift_s, self.clock.monotonic(), True

    def close(self) -> None:
        self._report(ended=True)
        self._socket.close(linger=500)
        self._context.term()
