"""Reading committed tracks at the multiples of 1 / rate."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from sigmatrack_common.errors import UserError
from sigmatrack_server.tracking.engine import Engine
from sigmatrack_server.tracking.limits import MAX_RATE
from sigmatrack_server.tracking.records import Frame, Tracks

Sink = Callable[[float, Tracks], None]  # takes a time and the tracks at it


class Span(NamedTuple):
    """A stretch on the recording's clock."""

    start_s: float
    end_s: float
    warm_up_s: float  # tracking starts here, so that tracks are under way by `start_s`


def tick_at_or_after(time_s: float, rate: float) -> int:
    tick = math.ceil(time_s * rate) - 1
    while tick / rate < time_s:
        tick += 1
    return tick


def check_rate(rate: float) -> None:
    if not 0 < rate <= MAX_RATE:
        raise UserError(f"--rate is {rate:g}; give rows a second, above 0 and up to {MAX_RATE:g}")


class Sampler:
    """Follows an engine through its frames. Each instant is read after the last frame stamped at or before it."""

    def __init__(self, span: Span, rate: float, sink: Sink) -> None:
        check_rate(rate)
        self._span, self._rate, self._sink = span, rate, sink
        self._tick, self._last_frame_s = tick_at_or_after(span.start_s, rate), -math.inf

    def read_until(self, engine: Engine, time_s: float) -> None:
        while (tick_s := self._tick / self._rate) < time_s and tick_s <= self._span.end_s:
            tracks = engine.tracks(tick_s)
            self._sink(tick_s, tracks)
            # Without a frame no track can appear, so a long pause in the recording costs nothing.
            self._tick = self._tick + 1 if len(tracks) else tick_at_or_after(time_s, self._rate)

    def before(self, engine: Engine, frame: Frame) -> None:
        self.read_until(engine, frame.time_s)
        self._last_frame_s = frame.time_s

    def finish(self, engine: Engine) -> None:
        """Read on to the first instant that the last frame counts for."""
        if self._last_frame_s > -math.inf:
            self.read_until(engine, (tick_at_or_after(self._last_frame_s, self._rate) + 1 / 2) / self._rate)


def track(engine: Engine, frames: Iterable[Frame], span: Span, rate: float, sink: Sink) -> None:
    """Run the engine through frames in time order, and give the sink its tracks at each instant of the span."""
    sampler = Sampler(span, rate, sink)
    for frame in frames:
        sampler.before(engine, frame)
        engine.step(frame)
    sampler.finish(engine)
