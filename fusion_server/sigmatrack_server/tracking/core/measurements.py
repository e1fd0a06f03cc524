"""Each track's slots for measurements, one for each camera that speaks of it."""

from __future__ import annotations

import math

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core.layout import mat, put_mat, put_vec, vec
from sigmatrack_server.tracking.core.state import NONE, Camera, Measurement, Scan, State, Track
from sigmatrack_server.tracking.matrix import ORIGIN, ZERO, Mat, Vec, add, apply, eye, inverse, minus, moved, scaled


@kernel
def is_detection(scan: Scan, measurement: Measurement) -> bool:
    """Whether it is of the latest scan, and likelier than not to hold a detection of its track."""
    return measurement.scan == scan.number and measurement.probability > const.LIKELY


@kernel
def is_late(scan: Scan, camera: Camera) -> bool:
    """Whether the camera's frame came so far out of order that it may only refine tracks."""
    return camera.time_s < scan.time_s - const.LATE_S


@kernel
def _free_slot(state: State, index: int, probability: float) -> int:
    """An unused slot; or for a detection, that of the camera which has not seen the track for longest; or NONE."""
    scan, track, slot = state.scan[0], state.tracks[index], NONE
    if track.measurement_count < state.measurements.shape[1]:
        track.measurement_count += 1
        return track.measurement_count - 1
    oldest_s = scan.time_s - const.LATE_S
    for other in range(track.measurement_count if probability > const.LIKELY else 0):
        measurement = state.measurements[index][other]
        if measurement.detected_s < oldest_s and not is_detection(scan, measurement):
            slot, oldest_s = other, measurement.detected_s
    return slot


@kernel
def open_slot(state: State, camera_id: int, index: int, slot: int, probability: float) -> int:
    """Make a track's measurement by this camera part of the scan. Returns its slot, or NONE if there is no room."""
    is_new = slot == NONE
    if is_new:
        slot = _free_slot(state, index, probability)
        if slot == NONE:
            return slot
    measurement = state.measurements[index][slot]
    if is_new:
        measurement.detected_s, measurement.followed_s, measurement.missed_before = -math.inf, 0.0, False
        put_vec(measurement.looks, ORIGIN)
        put_vec(measurement.innovation_before, ORIGIN)
    elif measurement.scan != state.scan[0].number:
        measurement.missed_before = measurement.probability <= const.LIKELY
    measurement.camera, measurement.scan = camera_id, state.scan[0].number
    measurement.time_s = state.cameras[camera_id].time_s
    return slot


@kernel
def fill(state: State, track: Track, measurement: Measurement, probability: float, nis: float, z: Vec, R: Mat) -> None:
    """Give a measurement its position, which is the track's with that probability, also in information form.

    The information is probability w R^-1. The weight w is 1 up to OUTLIER_NIS, and (OUTLIER_NIS / nis)^2 beyond.
    """
    measurement.probability, measurement.nis = probability, nis
    measurement.outlier_weight = 1 / max(1.0, nis / const.OUTLIER_NIS) ** 2
    dt = measurement.time_s - state.scan[0].time_s
    if dt < 0:  # out of order: carry the measurement forward, since the track can't go back
        z, R = moved(z, vec(track.v), -dt), add(R, add(scaled(mat(track.C), dt * dt), eye(-track.q * dt**3 / 3)))
    information = scaled(inverse(R), probability * measurement.outlier_weight) if probability > 0 else ZERO
    predicted = moved(vec(track.p), vec(track.v), max(dt, 0.0))
    put_vec(measurement.z, z)
    put_mat(measurement.R, R)
    put_mat(measurement.information, information)
    put_vec(measurement.information_vector, apply(information, minus(z, predicted)))


@kernel
def free_silent_slots(state: State, index: int) -> None:
    """Those of the cameras that have neither seen the track lately, nor looked where they could."""
    track, measurements, kept = state.tracks[index], state.measurements[index], 0
    for slot in range(track.measurement_count):
        measurement = measurements[slot]
        spoke_s = measurement.time_s if measurement.detectable > const.NEGLIGIBLE else measurement.detected_s
        if spoke_s > state.scan[0].time_s - track.coast_s:
            if kept < slot:
                measurements[kept] = measurement
            kept += 1
    track.measurement_count = kept
