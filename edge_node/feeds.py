"""A camera's source together with what turns its frames into observations. Nodes and replay share these."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Counter, Iterator, Protocol

from common.errors import UserError
from common.observations import Array, Observations
from common.site import Site
from edge_node.detector import Detector
from edge_node.sources.opening import check_recorded, is_video, open_video
from edge_node.sources.video import FrameClock, thinned
from edge_node.table_feeds import BoxFeed, ObservationFeed


class Observer(Protocol):
    runtime: str
    counters: Counter[str]  # `dropped` detections that are not on the floor, and `unfamiliar` frames
    warning: str | None  # what is wrong just now

    def observe(self, frame: Any) -> Array:
        """The frame's OBJECT rows."""


class Feed(Observer, Protocol):
    """A recorded source."""

    first_s: float  # the time of the first frame
    last_s: float  # and of the last, as far as that is known without decoding

    def frames(self, start_s: float, end_s: float) -> Iterator[tuple[float, Any]]:
        """(capture time, frame) in time order, from `start_s` to `end_s` inclusive."""


def _needed(model: Path | None, name: str) -> Path:
    if model is None:
        raise UserError(f"camera {name!r} gives video, which needs a model; pass --model (see `sigmatrack train`)")
    return model


class VideoFeed(Detector):
    def __init__(self, site: Site, name: str, model: Path | None, runtime: str | None) -> None:
        model, self._video = _needed(model, name), open_video(site, name)
        super().__init__(site, name, model, runtime)
        self.check(self._video.size_px)
        self.first_s, self.last_s = self._video.first_s, self._video.last_s

    def frames(self, start_s: float, end_s: float) -> Iterator[tuple[float, Any]]:
        return ((time_s, retrieve()) for time_s, retrieve in thinned(self._video.grabs(start_s, end_s), self.max_fps))


def open_detector(site: Site, name: str, model: Path | None, runtime: str | None = None) -> Detector:
    return Detector(site, name, _needed(model, name), runtime)


def open_feed(site: Site, name: str, model: Path | None, runtime: str | None = None) -> Feed:
    check_recorded(site, name)
    if is_video(site, name):
        return VideoFeed(site, name, model, runtime)
    return BoxFeed(site, name) if site.camera(name).source.lower().endswith(".txt") else ObservationFeed(site, name)


def first_frame_s(site: Site, name: str) -> float:
    """The time of a camera's first frame, found without a model."""
    config = site.camera(name)
    if config.source.lower().endswith(".csv"):
        return ObservationFeed(site, name).first_s
    if config.source.lower().endswith((".svo", ".svo2")):
        return open_video(site, name).first_s
    return FrameClock(site.path(config.source), config.fps).first_s if config.source else 0.0


def observations(feed: Feed, start_s: float, end_s: float) -> Iterator[Observations]:
    return (Observations(time_s, feed.observe(frame)) for time_s, frame in feed.frames(start_s, end_s))
