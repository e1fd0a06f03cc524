"""The recordings of boxes that the tracker is developed on, the ways in which each is played, and how it is scored."""

from __future__ import annotations

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sigmatrack.evaluation import scoring
from sigmatrack.recordings.recording import Recording, span_of
from sigmatrack.recordings.truth import Truth
from sigmatrack_common.settings import TrackerSettings
from sigmatrack_common.site import load_site
from sigmatrack_edge.detection.box_edges import BoxNoise
from sigmatrack_edge.detection.box_placer import BoxPlacer
from sigmatrack_server.tracking import Engine, Frame, Priors

RATE_AND_START = {
    "mot17-04": (10, 0),
    "mot20-01": (5, 0),
    "terrace-boxes": (5, 60),
    "cmc1": (4, 0),
    "cmc2": (4, 0),
    "wildtrack": (2, 0),
}
MIRROR_S = 1000  # a recording that is played backwards ends at this time


class Playing(NamedTuple):
    """One way to play a recording."""

    recording: str
    cameras: tuple[int, ...] = ()  # only these, if any are given
    backwards: bool = False
    every: int = 1  # only so many-th frames

    def __str__(self) -> str:
        cameras = f", camera {' and '.join(map(str, self.cameras))}" if self.cameras else ""
        slower = f", one frame in {self.every}" if self.every > 1 else ""
        return f"`{self.recording}`{cameras}{', backwards' * self.backwards}{slower}"


class Dataset:
    def __init__(self, recordings: Path, name: str, rate_and_start: tuple[float, float] | None = None) -> None:
        self.name, self.folder, self.site = name, recordings / name, load_site(recordings / name)
        self.rate, self.start_s = rate_and_start or RATE_AND_START[name]
        self.truth = Truth(self.site)
        self.times_s = (
            np.arange(self.start_s * self.rate, math.floor(self.truth.end_s * self.rate + 1e-3) + 1) / self.rate
        )
        self.poses = self.truth.at(self.times_s)
        self.recording = Recording(self.site, None)

    def frames(self, noise: BoxNoise | None = None) -> list[Frame]:
        """With cameras that have learned nothing yet."""
        for name, feed in self.recording.feeds.items():
            feed.placer = BoxPlacer(self.site, name, noise or BoxNoise())
        return list(self.recording.frames(span_of(0)))

    def figures(self, frames: list[Frame], playing: Playing, priors: Priors | None = None) -> dict[str, float]:
        if playing.cameras:
            frames = [frame for frame in frames if frame.camera in playing.cameras]
        kept_s = set(sorted({frame.time_s for frame in frames})[:: playing.every])
        frames = [frame for frame in frames if frame.time_s in kept_s]
        engine, times_s = Engine(self.site, TrackerSettings(), priors=priors), self.times_s
        if playing.backwards:
            frames = sorted(frame._replace(time_s=MIRROR_S - frame.time_s) for frame in frames)
            return scoring.score(
                self.site, self.poses, scoring.reports_at(engine, frames, MIRROR_S - times_s[::-1])[::-1]
            )
        return scoring.score(self.site, self.poses, scoring.reports_at(engine, frames, times_s))
