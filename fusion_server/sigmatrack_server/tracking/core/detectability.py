"""The probability that a camera detects a track, and what each camera learns of its own misses."""

from __future__ import annotations

import math

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core import grid, places
from sigmatrack_server.tracking.core.layout import box, vec
from sigmatrack_server.tracking.core.measurements import is_detection
from sigmatrack_server.tracking.core.state import (
    COVERED,
    NONE,
    OPEN,
    Camera,
    Candidate,
    Measurement,
    State,
)
from sigmatrack_server.tracking.core.visibility import occlude, project
from sigmatrack_server.tracking.matrix import (
    Vec,
)


@kernel
def _usual_rate(camera: Camera, view: int, prior: float) -> float:
    """Of detection, for objects in the OPEN or for COVERED ones."""
    return (camera.detections[view] + prior * const.PRIOR_SAMPLES) / (camera.looks[view] + const.PRIOR_SAMPLES)


@kernel
def _has_seen(state: State, candidate: Candidate) -> bool:
    """Whether the camera has detected this very track."""
    return candidate.slot != NONE and state.measurements[candidate.track][candidate.slot].detected_s > -math.inf


@kernel
def _set_visible(state: State, camera: Camera, candidate: Candidate) -> None:
    """As far as it is in the picture. A camera's silence says nothing beyond its reach, or of a kind new to it."""
    kind_number, p = state.tracks[candidate.track].kind, vec(candidate.p)
    candidate.visible, candidate.covered = 1.0, 0.0
    if camera.calibrated:
        project(camera, state.kinds[kind_number], candidate)
    may_detect = grid.contains(box(camera.reach_m), p) and (camera.has_seen_kind[kind_number] or len(state.kinds) == 1)
    if camera.frozen or not (may_detect or _has_seen(state, candidate)):
        candidate.visible = 0.0


@kernel
def _was_missed(state: State, candidate: Candidate) -> bool:
    """In the camera's frame before this one."""
    if candidate.slot == NONE:
        return False
    measurement = state.measurements[candidate.track][candidate.slot]
    return (
        measurement.missed_before
        if measurement.scan == state.scan[0].number
        else measurement.probability <= const.LIKELY
    )


@kernel
def _after_misses(state: State, camera: Camera, candidate: Candidate) -> float:
    """The factor on the probability of detection, since what hid an object in one frame may hide it in the next.

    Nobody knows where the view of a camera without calibration ends, so its silence counts ever less.
    """
    priors, track = state.priors[0], state.tracks[candidate.track]
    if not _was_missed(state, candidate):
        return 1.0
    if camera.calibrated:
        return 1 - priors.missed_again
    misses = max(camera.time_s - track.detected_s, 0.0) / max(camera.interval_s, priors.independent_s)
    return (1 - priors.missed_again) / (1 + priors.missed_again * misses)


@kernel
def set_detectability(state: State, camera_id: int, candidate_count: int) -> None:
    """P_D = visible ((1 - covered) rate here + covered rate when covered), and less after a miss.

    Where a camera has never looked for an object, a calibrated one probably sees it, and any other does not.
    """
    camera, priors = state.cameras[camera_id], state.priors[0]
    for index in range(candidate_count):
        _set_visible(state, camera, state.candidates[index])
    if camera.calibrated and candidate_count > 1:
        occlude(state, candidate_count)
    open_rate = _usual_rate(camera, OPEN, const.SURE)
    when_covered = min(_usual_rate(camera, COVERED, priors.covered_detection) / open_rate, 1.0)
    for index in range(candidate_count):
        candidate = state.candidates[index]
        usual = open_rate if camera.calibrated or _has_seen(state, candidate) else 0.0
        rate = places.detection_rate(places.place_at(state, camera_id, vec(candidate.p)), usual)
        candidate.in_view = (
            candidate.visible * min(rate, 1 - const.NEGLIGIBLE) * (1 - candidate.covered * (1 - when_covered))
        )
        candidate.detectable = candidate.in_view * _after_misses(state, camera, candidate)


@kernel
def _count_looks(state: State, measurement: Measurement, p: Vec, weight: float) -> None:
    """Those that the measurement has gathered, and its detection if it is one, which counts with that weight."""
    camera, detected = state.cameras[measurement.camera], measurement.probability > const.LIKELY
    for view, share in ((OPEN, 1 - measurement.covered), (COVERED, measurement.covered)):
        looks, detections = measurement.looks[view], detected * weight * share
        kept = 1 / (1 + looks / const.MEMORY)
        camera.looks[view], camera.detections[view] = (
            kept * camera.looks[view] + looks,
            kept * camera.detections[view] + detections,
        )
        if view == OPEN:
            places.count_looks(places.place_at(state, measurement.camera, p), looks, detections)
        measurement.looks[view] = 0.0


@kernel
def learn_detectability(state: State, index: int, detected: bool) -> None:
    """Take in a confirmed track's measurements of the scan that is closing.

    A miss counts only once some camera has `detected` the track after it, since the object may have gone. And the
    others' misses don't count at all while the track may be one camera's ghost.
    """
    scan, track = state.scan[0], state.tracks[index]
    for slot in range(track.measurement_count):
        measurement = state.measurements[index][slot]
        camera = state.cameras[measurement.camera]
        if measurement.scan != scan.number or camera.suspect:
            continue
        if track.support_s < const.LASTING_S and not is_detection(scan, measurement) and detected:
            continue
        weight = measurement.visible * min(camera.interval_s / state.priors[0].independent_s, 1.0)
        measurement.looks[OPEN] += weight * (1 - measurement.covered)
        measurement.looks[COVERED] += weight * measurement.covered
        if detected:
            _count_looks(state, measurement, vec(track.p), weight)
        if is_detection(scan, measurement):
            places.extend_reach(state, measurement.camera, vec(measurement.z))
            places.count_cut(
                places.place_at(state, measurement.camera, vec(measurement.z)),
                weight,
                measurement.cut,
            )
            camera.scores = min(camera.scores + 1, const.MEMORY)
            camera.mean_score += (measurement.stated.score - camera.mean_score) / camera.scores
