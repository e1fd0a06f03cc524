"""A camera's source together with what turns its frames into observations. Nodes and replay share these."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Counter, Iterator, Protocol

from common.errors import UserError
from common.observations import Array, Observations
from common.site import Site
from edge_node.detector import Detector
from edge_node.table_feeds import BoxFeed, ObservationFeed
from edge_node.video import FrameClock, VideoFile


class Feed(Protocol):
    first_s: float  # the time of the first frame
    last_s: float  # and of the last, as far as that is known without decoding
    runtime: str
    counters: Counter[str]  # `dropped` detections that are not on the floor, and `unfamiliar` frames
    warning: str | None  # what is wrong just now

    def frames(self, start_s: float, end_s: float) -> Iterator[tuple[float, Any]]:
        """(capture time, frame) in time order, from `start_s` to `end_s` inclusive."""

    def observe(self, frame: Any) -> Array:
        """The frame's OBJECT rows."""


class VideoFeed:
    def __init__(self, site: Site, name: str, model: Path) -> None:
        config = site.camera(name)
        video, detector = VideoFile(site.path(config.source), config.fps), Detector(site, name, model)
        detector.check(video.size_px)
        self._video, self._detector = video, detector
        self.first_s, self.last_s = video.clock.first_s, video.last_s
        self.runtime, self.counters, self.warning = detector.runtime.name, detector.counters, detector.warning

    def frames(self, start_s: float, end_s: float) -> Iterator[tuple[float, Any]]:
        return self._video.frames(start_s, end_s)

    def observe(self, frame: Any) -> Array:
        objects, self.warning = self._detector.detect(frame), self._detector.warning
        return objects


def is_video(site: Site, name: str) -> bool:
    return Path(site.camera(name).source).suffix.lower() not in (".txt", ".csv")


def open_feed(site: Site, name: str, model: Path | None) -> Feed:
    source = site.camera(name).source
    if not source:
        raise UserError(f'camera {name!r} has no source; add one to the site file, like source = "{name}.mp4"')
    if "://" in source or source.startswith("/dev/") or source.lower().endswith((".svo", ".svo2")):
        raise UserError(f"camera {name!r}: only files can be sources; give a video, a .txt of boxes or a .csv")
    if not is_video(site, name):
        return BoxFeed(site, name) if source.lower().endswith(".txt") else ObservationFeed(site, name)
    if model is None:
        raise UserError(f"camera {name!r} gives video, which needs a model; pass --model (see `sigmatrack train`)")
    return VideoFeed(site, name, model)


def first_frame_s(site: Site, name: str) -> float:
    """The time of a camera's first frame, found without a model."""
    config = site.camera(name)
    if config.source.lower().endswith(".csv"):
        return ObservationFeed(site, name).first_s
    return FrameClock(site.path(config.source), config.fps).first_s if config.source else 0.0


def observations(feed: Feed, start_s: float, end_s: float) -> Iterator[Observations]:
    return (Observations(time_s, feed.observe(frame)) for time_s, frame in feed.frames(start_s, end_s))
