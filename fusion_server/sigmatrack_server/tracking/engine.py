"""The tracker as an object: frames in, in time order, and tracks out."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from sigmatrack_common.observations import Array
from sigmatrack_common.settings import TrackerSettings
from sigmatrack_common.site import Site
from sigmatrack_server.tracking.cameras import Cameras
from sigmatrack_server.tracking.constants import Priors
from sigmatrack_server.tracking.core import allocation
from sigmatrack_server.tracking.core.entry_points import entry_points
from sigmatrack_server.tracking.core.layout import dtype_of
from sigmatrack_server.tracking.core.scans import NEEDS_ROOM
from sigmatrack_server.tracking.core.state import Growth, State, TrailSample, estimates_of
from sigmatrack_server.tracking.forecast import Forecast, Motion
from sigmatrack_server.tracking.limits import SPARE_RECORDS, TRAIL_SPACING_STEPS
from sigmatrack_server.tracking.records import Alignment, Detections, Frame, Ghost, Tracks

DETECTION, TRACK = Detections.dtype, Tracks.dtype
NO_GROWTHS, NO_TRAILS = np.empty(0, dtype_of(Growth)), np.empty((0, 0), dtype_of(TrailSample))


def _alignment(cameras: Array, camera_id: int) -> Alignment:
    camera = cameras[camera_id]
    neighbour, knocked = int(camera["neighbour"]), bool(camera["knocked"])
    has_partner = knocked and not camera["outvoted"] and cameras["suspect"][neighbour]
    ghost = Ghost(float(camera["ghost_s"]), tuple(camera["ghost_m"].tolist())) if camera["ghost_s"] > -np.inf else None
    frozen = bool(camera["frozen"])
    return Alignment(tuple(camera["offset_m"].tolist()), knocked, neighbour if has_partner else None, frozen, ghost)


class Engine:
    def __init__(
        self, site: Site, settings: TrackerSettings, motion: Motion | None = None, priors: Priors | None = None
    ) -> None:
        self.cameras, self.settings = Cameras(site), settings
        self.track_count = 0  # with the tentative and the dormant ones
        self._motion, self._compiled = motion, entry_points()
        samples = int(motion.steps / TRAIL_SPACING_STEPS) + 2 if motion else 0
        spacing_s = TRAIL_SPACING_STEPS * motion.step_s if motion else 0.0
        state = allocation.initial_state(site, settings, priors or Priors(), samples, spacing_s)
        self._adopt(allocation.with_cameras(state, self.cameras.calibrations))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, _compiled=entry_points())

    def _adopt(self, state: State) -> None:
        self._state, self._estimates, self._camera_count = state, estimates_of(state), len(state.cameras)
        self._unused = np.empty(0, TRACK)  # records for reports to come

    def step(self, frame: Frame) -> None:
        """Take a frame. Each camera's frames must come in order; other disorder is handled approximately."""
        time_s, camera, records = frame.time_s, frame.camera, frame.detections.records
        if records.dtype != DETECTION or records.ndim != 1:
            raise TypeError(f"expected Detections, and got {records.dtype} {records.shape}")
        if not 0 <= camera < self._camera_count:
            self._take_in_camera(camera)
        pause = self._motion is not None and self.track_count > 0
        while (count := self._compiled.step(self._state, camera, time_s, records, pause)) < 0:
            if count == NEEDS_ROOM:
                self._adopt(allocation.enlarged(self._state, 2 * len(self._state.tracks), self._camera_count))
            else:
                self._carry_coasting_tracks()
                pause = False
        self.track_count = count

    def _take_in_camera(self, camera: int) -> None:
        if not 0 <= camera < len(self.cameras.names):
            raise IndexError(f"no camera has the id {camera}")
        self._adopt(allocation.with_cameras(self._state, self.cameras.calibrations[self._camera_count : camera + 1]))

    def _carry_coasting_tracks(self) -> None:
        """As a scan opens, a coasting track's state becomes the model's forecast, which so gates its return too.

        After t seconds of white acceleration, A = q t^3 / 3, B = q t^2 / 2 and C = q t. So A gives B and C.
        """
        scan, tracks = self._state.scan, self._state.tracks
        self.track_count = int(scan["track_count"][0])
        forecast, growths = self._read_in_full(float(scan["time_s"][0]))
        if coasting := forecast.coasting():
            rows, A, t = growths["row"][coasting.rows], coasting.covariance_m2, coasting.unseen_s[:, None, None]
            tracks["p"][rows], tracks["v"][rows] = coasting.position_m, coasting.velocity_m_s
            tracks["A"][rows], tracks["B"][rows], tracks["C"][rows] = A, 3 / 2 * A / t, 3 * A / t**2

    def _read_in_full(self, time_s: float) -> tuple[Forecast, Array]:
        """The filter's own tracks, and their `Growth` records."""
        records, growths = np.empty(self.track_count, TRACK), np.empty(self.track_count, NO_GROWTHS.dtype)
        trails = np.empty((self.track_count, self._state.trails.shape[1]), NO_TRAILS.dtype)
        count = self._compiled.read(self._estimates, time_s, records, growths, trails)
        return Forecast(time_s, Tracks(records[:count]), growths[:count], trails[:count], self._motion), growths

    def tracks(self, time_s: float) -> Tracks:
        """The tracks at `time_s`, which is no earlier than the last frame. Reading changes nothing."""
        if self._motion:
            return self.forecast(time_s).tracks
        if len(unused := self._unused) < self.track_count:
            unused = np.empty(self.track_count + SPARE_RECORDS, TRACK)
        count = self._compiled.read(self._estimates, time_s, unused, NO_GROWTHS, NO_TRAILS)
        self._unused = unused[count:]
        return Tracks(unused[:count])

    def forecast(self, time_s: float) -> Forecast:
        """The same tracks, and where they are going."""
        forecast, _ = self._read_in_full(time_s)
        if self._motion and (coasting := forecast.coasting()):
            tracks, rows = forecast.tracks, coasting.rows
            tracks.position_m[rows], tracks.velocity_m_s[rows] = coasting.position_m, coasting.velocity_m_s
            tracks.covariance_m2[rows] = coasting.covariance_m2 + coasting.considered_m2
        return forecast

    def alignments(self) -> list[Alignment]:
        """By camera id."""
        cameras = self._state.cameras[:]
        known = [_alignment(cameras, camera_id) for camera_id in range(len(cameras))]
        return known + [Alignment((0.0, 0.0), False, None)] * (len(self.cameras.names) - len(known))

    def newest_frames_s(self) -> dict[int, float]:
        """The time of the last frame that each camera gave, by id."""
        return dict(enumerate(self._state.cameras["time_s"].tolist()))

    def copy(self) -> Engine:
        twin = copy.copy(self)
        twin._adopt(allocation.copied(self._state))
        return twin
