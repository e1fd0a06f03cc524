"""The trackers that keep exactly one track, and so need no association.

The plain one is that of Samplawski et al. (2023): a Kalman filter that believes every detection. The other is for their
detectors, which answer even when they see nothing: it distrusts outliers, and keeps the part of a camera's error that
persists out of the averaging, as the main tracker does.
"""

from __future__ import annotations

import math
from typing import Any

from sigmatrack_common.observations import Array
from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import kalman, limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core import detections as preparation
from sigmatrack_server.tracking.core import steady_errors, trails
from sigmatrack_server.tracking.core.layout import Rows, mat, put_mat, vec
from sigmatrack_server.tracking.core.state import NONE, Detection, Measurement, State, Track, gaussian, put_gaussian
from sigmatrack_server.tracking.matrix import Mat, Vec, add, eye, mahalanobis, minus, scaled, trace


@kernel
def _slot_for(state: State, camera_id: int) -> int:
    """The camera's own, or else a free one, or else the oldest."""
    track, measurements, oldest = state.tracks[0], state.measurements[0], 0
    for slot in range(track.measurement_count):
        if measurements[slot].camera == camera_id:
            return slot
        if measurements[slot].detected_s < measurements[oldest].detected_s:
            oldest = slot
    if track.measurement_count == len(measurements):
        return oldest
    track.measurement_count += 1
    return track.measurement_count - 1


@kernel
def _note_measurement(state: State, camera_id: int, time_s: float, detection: Detection, R: Mat) -> None:
    """The track's steady errors come from each camera's last detection, if that is recent."""
    track, measurements = state.tracks[0], state.measurements[0]
    own = measurements[_slot_for(state, camera_id)]
    own.camera, own.detected_s = camera_id, time_s
    put_mat(own.R, R)
    if not state.setup[0].plain:
        steady_errors.note_detection(own, detection, R, scaled(R, state.kinds[track.kind].persistent))
        steady_errors.fuse(track, measurements, state.cameras, time_s - const.RECENT_S)


@kernel
def _sharpest_m2(track: Track, measurements: Rows[Measurement]) -> float:
    """The least trace among the covariances of the cameras' last detections."""
    sharpest_m2 = math.inf
    for slot in range(track.measurement_count):
        if measurements[slot].detected_s >= track.detected_s - const.RECENT_S:
            sharpest_m2 = min(sharpest_m2, trace(mat(measurements[slot].R)))
    return sharpest_m2


@kernel
def _initiate(state: State, detection: Any, time_s: float) -> None:
    state.scan[0].track_count, track = 1, state.tracks[0]
    track.id, track.kind = max(1, int(time_s * limits.IDS_PER_SECOND)), detection.kind
    track.confirmed, track.initiator, track.odds = True, NONE, 1 / (1 - limits.MAX_EXISTENCE)
    track.initiated_s = track.detected_s = track.steady_s = time_s
    track.q, track.coast_s = state.kinds[track.kind].acceleration, state.setup[0].coast_s
    put_gaussian(track, kalman.start(vec(detection.mean_m), mat(detection.covariance_m2)))
    trails.clear(state.trails[0])


@kernel
def _update(track: Track, measurements: Rows[Measurement], plain: bool, time_s: float, z: Vec, R: Mat) -> Mat:
    """A Kalman update with R times NIS / ELLIPSE_NIS, if that is above 1. Returns the R that it used.

    After outliers alone, that factor widens the track instead, which so jumps to them. A detection that is far
    vaguer than the rest agrees with anything, and vouches for nothing.
    """
    p, v, A, B, C = gaussian(track)
    excess = 1.0 if plain else max(1.0, mahalanobis(minus(z, p), add(A, R)) / const.ELLIPSE_NIS)
    unvouched = time_s > track.steady_s + const.RECENT_S
    if excess > 1 and unvouched:
        A, C, excess = scaled(add(A, R), excess), add(C, eye(const.FIRST_SPEED_M_S**2)), 1.0
    if excess == 1 and (unvouched or const.NEGLIGIBLE * trace(R) < _sharpest_m2(track, measurements)):
        track.steady_s = time_s
    R = scaled(R, excess)
    put_gaussian(track, kalman.update(kalman.Gaussian(p, v, A, B, C), z, R))
    return R


@kernel
def step(state: State, camera_id: int, time_s: float, detections: Array) -> int:
    """Take the frame's surest detection. Returns the number of tracks."""
    scan, setup, track = state.scan[0], state.setup[0], state.tracks[0]
    state.cameras[camera_id].time_s, time_s = time_s, max(time_s, scan.time_s)
    if scan.track_count:
        dt = min(time_s - scan.time_s, limits.LONGEST_PREDICTION * setup.coast_s)
        put_gaussian(track, kalman.predict(gaussian(track), dt, track.q))
        track.detected_s = time_s
    scan.time_s, scan.number = time_s, scan.number + 1
    if not len(detections):
        return scan.track_count
    surest = detections[0]
    for row in range(len(detections)):
        if detections[row].score > surest.score:
            surest = detections[row]
    R = mat(surest.covariance_m2)
    if scan.track_count:
        R = _update(track, state.measurements[0], setup.plain, time_s, vec(surest.mean_m), R)
    else:
        _initiate(state, surest, time_s)
    detection = state.detections[0]
    detection.stated = surest
    preparation.place(state, camera_id, detection)
    _note_measurement(state, camera_id, time_s, detection, R)
    trails.extend(setup, state.kinds[track.kind], track, state.trails[0], time_s, gaussian(track))
    return scan.track_count
