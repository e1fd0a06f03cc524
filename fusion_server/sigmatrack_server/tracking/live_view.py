"""Tracks that wait for nobody, beside a reorder buffer's exact ones."""

from __future__ import annotations

import math
import operator

from sigmatrack_server.tracking.buffer import ReorderBuffer
from sigmatrack_server.tracking.engine import Engine
from sigmatrack_server.tracking.limits import FRAME_WORK
from sigmatrack_server.tracking.records import Frame

TIME_AND_CAMERA = operator.attrgetter("time_s", "camera")


def _work(frame: Frame) -> int:
    return len(frame.detections) + FRAME_WORK


class _EagerEngine:
    """It takes frames in whatever order they come, and knows whether that order was the true one."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.exact = engine, True
        self._newest, self._newest_s = (-math.inf, 0), engine.newest_frames_s()

    def take(self, frame: Frame) -> None:
        time_s, camera, _ = frame
        if (time_s, camera) <= self._newest:
            self.exact = False
        else:
            self._newest = time_s, camera
        if time_s > self._newest_s.get(camera, -math.inf):
            self._newest_s[camera] = time_s
            self.engine.step(frame)


def _in_time_order(frames: list[Frame]) -> list[Frame]:
    """Those that join another share its time and camera, so they can't be sorted as they are."""
    return sorted(frames, key=TIME_AND_CAMERA)


class LiveView:
    """It takes each frame once, on arrival, since reprocessing for every late frame would cost a large site too much.

    Where a frame came out of order, the view is rebased: a copy of the buffer's engine takes the buffer's frames, a
    slice at a time, and then replaces it.
    """

    def __init__(self, buffer: ReorderBuffer) -> None:
        self._buffer, self._live = buffer, _EagerEngine(buffer.engine.copy())
        self._successor: _EagerEngine | None = None
        self._backlog: list[Frame] = []  # the successor's, newest first
        self._arrived: list[Frame] = []  # since that was sorted
        self._owed = 0  # work that has arrived since the last slice, in detections

    @property
    def engine(self) -> Engine:
        return self._live.engine

    @property
    def needs_rebase(self) -> bool:
        return not self._live.exact

    def show(self, frames: list[Frame]) -> None:
        """Take frames that the buffer has accepted."""
        for frame in _in_time_order(frames):
            self._live.take(frame)
        if self._successor:
            self._arrived += frames
            self._owed += sum(map(_work, frames))

    def rebase(self, detections: int) -> bool:
        """Advance the rebase by about so many detections more than have arrived. Returns whether it is complete."""
        if self._successor is None:
            self._successor, self._backlog = _EagerEngine(self._buffer.engine.copy()), self._buffer.pending()[::-1]
        detections, self._owed = detections + self._owed, 0
        while detections > 0:
            if not self._backlog:
                self._backlog, self._arrived = _in_time_order(self._arrived)[::-1], []
            if not self._backlog:
                self._live, self._successor = self._successor, None
                return True
            frame = self._backlog.pop()
            self._successor.take(frame)
            detections -= _work(frame)
        return False
