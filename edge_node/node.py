"""One node at work: a recorded source played at its own pace, on the server's clock."""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
from pathlib import Path
from typing import Any, Iterator

from common.manifest import model_hash
from common.site import Site
from edge_node.clock import ServerClock
from edge_node.feeds import is_video, open_feed
from edge_node.uplink import Uplink

log = logging.getLogger(__name__)

MAX_BEHIND_S = 1.0  # an older frame is skipped, so that a slow node catches up


class Node:
    def __init__(self, site: Site, camera: str, model: Path | None, server: str, clock: ServerClock | None = None):
        self._feed, self._kinds, self._skipped = open_feed(site, camera, model), site.kinds, 0
        self._camera, self._warned = camera, self._feed.warning
        self._model = model_hash(model) if model and is_video(site, camera) else None
        self._uplink = Uplink(server, camera, self._describe, clock)
        log.info("%s: sending to %s, with the runtime %r", camera, server, self._feed.runtime)

    def _describe(self) -> dict[str, Any]:
        feed, warning = self._feed, self._feed.warning
        if warning and warning != self._warned:
            log.warning("%s: %s", self._camera, warning)
        self._warned = warning
        about = {"kinds": self._kinds, "model": self._model, "runtime": feed.runtime}
        return {
            **about,
            "counters": {"skipped": self._skipped, **feed.counters},
            "warnings": [warning] if warning else [],
        }

    def _frames(self, start_s: float, end_s: float, loop: bool) -> Iterator[tuple[float, Any]]:
        for lap in itertools.count() if loop else [0]:
            for time_s, frame in self._feed.frames(start_s, end_s):
                yield (time_s + lap * (end_s - start_s) if lap else time_s), frame

    def run(self, start_s: float = -math.inf, end_s: float = math.inf, loop: bool = False) -> None:
        """Play the source from `start_s` to `end_s` on its own clock, once or for ever."""
        with contextlib.closing(self._uplink) as uplink:
            for time_s, frame in self._frames(start_s, end_s, loop):
                uplink.playing_s = time_s
                uplink.tend()
                while (early_s := time_s - uplink.playback_s()) > 0:
                    uplink.tend(early_s)
                if uplink.shift_s is None or early_s < -MAX_BEHIND_S:
                    if not self._skipped:
                        log.warning("%s: skipping frames that are %.1f s past, to play in step", self._camera, -early_s)
                    self._skipped += 1
                else:
                    uplink.send(time_s + uplink.shift_s, self._feed.observe(frame))
