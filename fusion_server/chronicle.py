"""What follows from the committed tracks: events, counts and history."""

from __future__ import annotations

import math
from collections.abc import Callable

from common.observations import Array
from common.site import Site
from fusion_server.core.engine import Engine, Frame
from fusion_server.events import Event, Places
from fusion_server.history.writer import Batch, HistoryWriter
from fusion_server.sampling import Sampler, Span


class Chronicle:
    """Follows the committed lane. Only the tracker's thread calls it; others may read `counts`."""

    def __init__(self, site: Site, writer: HistoryWriter | None, start_s: float) -> None:
        self.writer, self._places, self._batch = writer, Places(site), Batch()
        self._sampler = Sampler(Span(start_s, math.inf, start_s), site.history.rate, self._take)
        self.on_events: Callable[[list[Event]], None] = lambda _: None
        self._time_s: float | None = None
        self.flush()

    def _take(self, time_s: float, report: Array) -> None:
        self._time_s, events = time_s, self._places.update(time_s, report)
        self._batch.reports.append((time_s, report))
        self._batch.events += events
        if events:
            self.on_events(events)

    def before(self, engine: Engine, frame: Frame) -> None:
        self._sampler.before(engine, frame)
        self._batch.frames.append(frame)

    def pass_time(self, engine: Engine, time_s: float) -> None:
        """No frame from before `time_s` can come any more, so tracks end and zones empty though all nodes be silent."""
        self._sampler.read_until(engine, time_s)

    def flush(self) -> None:
        batch, self._batch = self._batch, Batch()
        self.counts = {"time": self._time_s, **self._places.counts()}
        if self.writer and (batch.frames or batch.events or any(len(report) for _, report in batch.reports)):
            self.writer.put(batch)

    def finish(self, engine: Engine) -> None:
        """Everybody leaves, since nothing is known of them any more."""
        self._sampler.finish(engine)
        if self._time_s is not None:
            self._take(self._time_s, engine.report(self._time_s)[:0])
        self.flush()
