"""Sources that hold detections already: boxes, and observations from any other sensor."""

from __future__ import annotations

import logging
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from sigmatrack_common.errors import UserError
from sigmatrack_common.geometry import Camera
from sigmatrack_common.ignored import Ignored
from sigmatrack_common.observations import MAX_OBJECTS, NOTHING, Array
from sigmatrack_common.site import Site
from sigmatrack_edge.detection.box_geometry import covered_shares
from sigmatrack_edge.detection.box_mistakes import check_boxes
from sigmatrack_edge.detection.box_placer import BLOCK, BoxPlacer
from sigmatrack_edge.detection.classes import NO_KIND, kinds_in_file
from sigmatrack_edge.feeds.box_files import listed_classes, read_boxes
from sigmatrack_edge.feeds.observation_files import read_observations
from sigmatrack_edge.sources.video import FrameClock

log = logging.getLogger(__name__)


def _rows_by_frame(path: Path, frames: Array, used: Array) -> dict[Any, Array]:
    """The `used` rows of each frame, in rising order of frame."""
    order = np.argsort(frames, kind="stable")
    distinct, starts, counts = np.unique(frames[order], return_index=True, return_counts=True)
    if counts.max(initial=0) > MAX_OBJECTS:
        raise UserError(f"{path}: more than {MAX_OBJECTS} objects in one frame; were the times rounded?")
    return {frame: rows[used[rows]] for frame, rows in zip(distinct.tolist(), np.split(order, starts[1:]))}


class BoxFeed:
    runtime = "boxes"
    warning: str | None = None
    trouble: str | None = None

    def __init__(self, site: Site, name: str) -> None:
        config, size_px = site.camera(name), Camera(site, name).size_px
        path = site.path(config.source)
        self._clock, self._delay_s = FrameClock(path, config.fps), config.delay
        if not (self._clock.listed or config.fps):
            raise UserError(f"camera {name!r}: boxes have no times; give the camera an fps, or add a times file")
        self.boxes = boxes = read_boxes(path, name, size_px)
        check_boxes(path, boxes.corners_px, size_px)
        # MOTChallenge's truth gives a score of 0 to the classes that are to be ignored.
        classes = set(boxes.classes[boxes.scores > 0].tolist())
        kinds = kinds_in_file(site, name, path, classes, listed_classes(path)) if classes else {}
        self._kinds = np.array([kinds.get(each, NO_KIND) for each in boxes.classes.tolist()], int)
        self.other_classes = Counter(boxes.classes[(self._kinds == NO_KIND) & (boxes.scores > 0)].tolist())
        if self.other_classes:
            counts = ", ".join(f"{count} of {each[:20]!r}" for each, count in self.other_classes.most_common(5))
            log.info("%s: boxes of no kind of the site are left out: %s", path, counts)
        self._rows = _rows_by_frame(path, boxes.frames, (self._kinds != NO_KIND) & boxes.corners_px.any(axis=1))
        self._count = max([0, *self._rows, *self._clock.listed]) + 1
        self.placer = BoxPlacer(site, name)
        self.first_s, self.counters = self._clock.first_s, self.placer.counters
        self.last_s = self._clock.time_s(self._count - 1) or 0.0

    def frames(self, start_s: float, end_s: float) -> Iterator[tuple[float, Any]]:
        placed: dict[int, Array] = {}
        for number in range(self._count):
            time_s = (self._clock.time_s(number) or 0.0) - self._delay_s
            if time_s > end_s:
                return
            if time_s >= start_s:
                if number in self._rows and number not in placed:
                    placed = self._place_from(number)
                yield time_s, placed.get(number, NOTHING)

    def _place_from(self, first: int) -> dict[int, Array]:
        """The objects of the next few frames. Together they cost much less than one by one."""
        block, total = {}, 0
        for number in range(first, first + BLOCK):
            if number in self._rows and total < BLOCK:
                block[number] = self._rows[number]
                total += len(block[number])
        rows, corners_px = np.concatenate(list(block.values())), self.boxes.corners_px
        covered = np.concatenate([covered_shares(corners_px[own]) for own in block.values()])
        usable, objects = self.placer.place(corners_px[rows], self.boxes.scores[rows], self._kinds[rows], covered)
        ends = np.append(0, np.cumsum(usable))[np.cumsum([len(own) for own in block.values()])]
        return dict(zip(block, np.split(objects, ends[:-1])))

    def observe(self, frame: Any) -> Array:
        return frame


class ObservationFeed:
    runtime = "observations"
    warning: str | None = None
    trouble: str | None = None

    def __init__(self, site: Site, name: str) -> None:
        path, self._delay_s = site.path(site.camera(name).source), site.camera(name).delay
        times_s, objects, seen = read_observations(path, site)
        rows_by_time, ignored = _rows_by_frame(path, times_s, seen), Ignored(site, name)
        self._frames = {time_s: ignored.removed_from(objects[rows]) for time_s, rows in rows_by_time.items()}
        self.first_s, self.last_s = float(times_s.min()), float(times_s.max())
        self.counters: Counter[str] = Counter()
        self.other_classes: Counter[str] = Counter()

    def frames(self, start_s: float, end_s: float) -> Iterator[tuple[float, Any]]:
        frames = ((time_s - self._delay_s, objects) for time_s, objects in self._frames.items())
        return (frame for frame in frames if start_s <= frame[0] <= end_s)

    def observe(self, frame: Any) -> Array:
        return frame
