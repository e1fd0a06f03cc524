"""ByteTrack and OC-SORT from the `trackers` package, with their defaults. They track boxes in the picture."""

from __future__ import annotations

import numpy as np
import supervision
from trackers import ByteTrackTracker, OCSORTTracker

from benchmarks.datasets import Dataset
from sigmatrack_common.geometry import Camera
from sigmatrack_server.tracking import Tracks

PEERS = {"ByteTrack": ByteTrackTracker, "OC-SORT": OCSORTTracker}


def run(peer: str, data: Dataset, name: str) -> list[Tracks]:
    """The tracks at each scored instant. A box stands on the floor at the middle of its bottom edge."""
    boxes, fps, camera = data.recording.feeds[name].boxes, data.site.cameras[name].fps, Camera(data.site, name)
    tracker, by_frame = PEERS[peer](frame_rate=fps), []
    for frame in range(round(data.times_s[-1] * fps) + 1):
        own = boxes.frames == frame
        found = tracker.update(supervision.Detections(boxes.corners_px[own], confidence=boxes.scores[own]))
        left, _, right, bottom = found.xyxy.T
        feet_m = camera.to_floor(np.column_stack([(left + right) / 2, bottom]))
        kept = (found.tracker_id >= 0) & np.isfinite(feet_m[:, 0])
        by_frame.append(Tracks.of(kept.sum(), id=found.tracker_id[kept], position_m=feet_m[kept]))
    return [by_frame[round(time_s * fps)] for time_s in data.times_s]
