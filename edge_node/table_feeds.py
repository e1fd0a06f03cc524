"""Sources that hold detections already: MOTChallenge boxes, and observations from any other sensor."""

from __future__ import annotations

from collections import Counter
from typing import Any, Iterator

import numpy as np

from common.errors import UserError
from common.geometry import Camera
from common.observations import MAX_OBJECTS, NOTHING, Array, pack_objects
from common.site import Site
from common.tables import Table, read_headless_table, read_table
from edge_node.box_geometry import BoxGeometry, covered_shares
from edge_node.kinds import kind_column
from edge_node.sources.video import FrameClock

MAX_FRAMES = 50_000_000
MIN_INTERVAL_S = 0.002
BLOCK = 400  # boxes
BOX_COLUMNS = ("frame", "id", "left", "top", "width", "height", "score")
OBSERVATION_COLUMNS = ("time", "x", "y", "var_x", "cov_xy", "var_y")


def _scores(table: Table) -> Array:
    """Probabilities. A blank, or MOTChallenge's -1, stands for a detector that gives none."""
    scores = table.numbers("score", blank=1.0) if "score" in table else np.ones(len(table))
    scores[scores == -1] = 1.0
    table.require((scores >= 0) & (scores <= 1), "score must be from 0 to 1; rescale the column, or write -1")
    return scores


def _group(table: Table, keys: Array, values: Array, used: Array) -> dict[float, Array]:
    """The `used` rows of `values` for each key, in rising order of key."""
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    groups = {}
    for key, rows in zip(distinct.tolist(), np.split(order, starts[1:])):
        if len(rows) > MAX_OBJECTS:
            raise table.fault(rows[-1], f"more than {MAX_OBJECTS} objects in one frame; were the times rounded?")
        groups[key] = values[rows[used[rows]]]
    return groups


class BoxFeed:
    runtime = "boxes"
    warning: str | None = None

    def __init__(self, site: Site, name: str) -> None:
        config = site.camera(name)
        path, kind = site.path(config.source), config.kind or site.kinds[0]
        if kind not in site.objects or (config.kind is None and len(site.kinds) > 1):
            raise UserError(f"camera {name!r}: say what its boxes show, with kind = one of {', '.join(site.kinds)}")
        self._kind, self.geometry = site.kinds.index(kind), BoxGeometry(Camera(site, name), site.objects[kind])
        self._clock, self._delay_s = FrameClock(path, config.fps), config.delay
        if not (self._clock.listed or config.fps):
            raise UserError(f"camera {name!r}: boxes have no times; give the camera an fps, or add a times file")
        table = read_headless_table(path, BOX_COLUMNS, required=6)
        frames = table.numbers("frame")
        table.require((frames >= 1) & (frames % 1 == 0), "frame must be a whole number from 1")
        table.require(frames <= MAX_FRAMES, f"frame is past the limit of {MAX_FRAMES}; number the frames from 1")
        left, top, width, height = (table.numbers(column, blank=np.nan) for column in BOX_COLUMNS[2:6])
        boxes = np.column_stack([left, top, left + width, top + height, _scores(table)])
        self._boxes = _group(table, frames - 1, boxes, np.ones(len(table), bool))
        self._count = int(max([-1, *self._boxes, *self._clock.listed])) + 1
        self.first_s, self.counters = self._clock.first_s, Counter(dropped=0)
        self.last_s = (self._clock.time_s(self._count - 1) or 0.0) if self._count else -np.inf

    def frames(self, start_s: float, end_s: float) -> Iterator[tuple[float, Any]]:
        located: dict[int, Array] = {}
        for number in range(self._count):
            time_s = (self._clock.time_s(number) or 0.0) - self._delay_s
            if time_s > end_s:
                return
            if time_s >= start_s:
                if number in self._boxes and number not in located:
                    located = self._locate_from(number)
                yield time_s, (located.get(number, NOTHING), len(self._boxes.get(number, ())))

    def _locate_from(self, first: int) -> dict[int, Array]:
        """The objects of the next few frames. Together they cost much less than one by one."""
        block, total = {}, 0
        for number in range(first, first + BLOCK):
            if number in self._boxes and total < BLOCK:
                block[number] = self._boxes[number]
                total += len(block[number])
        boxes = np.concatenate(list(block.values()))
        covered = np.concatenate([covered_shares(frame[:, :4]) for frame in block.values()])
        usable, means, covariances, plausibility = self.geometry.locate(boxes[:, :4], covered)
        objects = pack_objects(means, covariances, boxes[usable, 4] * plausibility, self._kind)
        ends = np.cumsum(usable)[np.cumsum([len(frame) for frame in block.values()]) - 1]
        return dict(zip(block, np.split(objects, ends[:-1])))

    def observe(self, frame: Any) -> Array:
        objects, boxes = frame
        self.counters["dropped"] += boxes - len(objects)
        return objects


class ObservationFeed:
    """Impossible covariances are passed on: the server refuses and counts them, as it does for any node."""

    runtime = "observations"
    warning: str | None = None

    def __init__(self, site: Site, name: str) -> None:
        table = read_table(site.path(site.camera(name).source), OBSERVATION_COLUMNS)
        if not len(table):
            raise UserError(f"{table.path}: no rows; write one for each frame, with only a time if nothing was seen")
        x, y, xx, xy, yy = (table.numbers(column, blank=np.nan) for column in OBSERVATION_COLUMNS[1:])
        filled = np.array([table.text(column) for column in OBSERVATION_COLUMNS[1:]]) != ""
        seen = filled.any(axis=0)
        table.require(filled.all(axis=0) | ~seen, "fill in all of x,y,var_x,cov_xy,var_y, or none of them")
        covariances = np.column_stack([xx, xy, xy, yy]).reshape(-1, 2, 2)
        objects = pack_objects(np.column_stack([x, y]), covariances, _scores(table), kind_column(table, site, seen))
        self._frames = _group(table, table.times(), objects, seen)
        times, self._delay_s = list(self._frames), site.camera(name).delay
        self.first_s, self.last_s, self.counters = times[0], times[-1], Counter(dropped=0)
        if len(times) > 10 and np.median(np.diff(times)) < MIN_INTERVAL_S:
            raise UserError(f"{table.path}: frames are under 2 ms apart; give all the rows of one frame the same time")

    def frames(self, start_s: float, end_s: float) -> Iterator[tuple[float, Any]]:
        frames = ((time_s - self._delay_s, objects) for time_s, objects in self._frames.items())
        return (frame for frame in frames if start_s <= frame[0] <= end_s)

    def observe(self, frame: Any) -> Array:
        return frame
