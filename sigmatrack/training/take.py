"""One recording, as training uses it."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from common.errors import UserError
from common.geometry import Camera
from common.observations import Array
from common.site import load_site
from edge_node.detector import check_picture
from edge_node.feeds import is_video
from edge_node.video import VideoFile
from sigmatrack.recording import Span, span_of
from sigmatrack.training import labels as lab
from sigmatrack.truth import Truth

VALIDATION_SHARE = 1 / 6


class Take:
    def __init__(self, recording: Path, end: float | None) -> None:
        self.site = site = load_site(recording)
        names = [name for name in site.camera_names if is_video(site, name)]
        if not names:
            raise UserError(f"{recording} has no video to train on; boxes and observations need no model")
        self.truth = Truth(site)
        self.cameras = {name: Camera(site, name) for name in names}
        self.videos = {name: VideoFile(site.path(site.cameras[name].source), site.cameras[name].fps) for name in names}
        for name, video in self.videos.items():
            check_picture(name, self.cameras[name], video.size_px)

        span = span_of(min(video.clock.first_s for video in self.videos.values()), end=end)
        self.start_s = max(span.start_s, math.floor(self.truth.start_s))
        self.end_s = min(span.end_s, self.truth.end_s, max(video.last_s for video in self.videos.values()))
        if self.end_s - self.start_s < 3:
            raise UserError(f"{recording}: video and truth share under 3 s of the span; put both on one clock")
        self.split_s = self.end_s - VALIDATION_SHARE * (self.end_s - self.start_s)

    @property
    def validation(self) -> Span:
        return Span(self.split_s, self.end_s, self.split_s)

    def box_sides(self, name: str) -> Array:
        """Widths and heights (n, 2) of the objects in a sample of the camera's training frames."""
        camera, poses = self.cameras[name], self.truth.at(np.linspace(self.start_s, self.split_s, 500))
        labels, _ = lab.project_labels(self.site, camera, poses)
        return lab.box_sides(labels) * self.videos[name].size_px / camera.size_px
