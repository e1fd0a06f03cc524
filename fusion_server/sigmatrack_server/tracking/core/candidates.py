"""The tracks that one frame may speak of, each as the scan's other frames see it."""

from __future__ import annotations

import math

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core import grid
from sigmatrack_server.tracking.core.layout import Box, box, mat, put_mat, put_vec, vec
from sigmatrack_server.tracking.core.state import NONE, Camera, Candidate, State, detection_rows, gaussian
from sigmatrack_server.tracking.kalman import predict
from sigmatrack_server.tracking.matrix import ORIGIN, ZERO, add, apply, inverse, moved, scaled, trace


@kernel
def _describe(state: State, camera_id: int, index: int, candidate: Candidate) -> None:
    """Predict the track to the frame's time, and update it with the other cameras' measurements.

    In information form, with their information matrices Y and vectors y: A = (A^-1 + sum Y)^-1 and p = p + A sum y.
    """
    scan, track = state.scan[0], state.tracks[index]
    dt = state.cameras[camera_id].time_s - scan.time_s
    predicted = predict(gaussian(track), abs(dt), track.q)
    p, A = moved(vec(track.p), predicted.v, dt), predicted.A
    information, information_vector, odds = ZERO, ORIGIN, track.odds
    candidate.track, candidate.slot, candidate.witnesses = index, NONE, 0
    others_s = -math.inf  # when another camera last detected it
    for slot in range(track.measurement_count):
        measurement = state.measurements[index][slot]
        if measurement.camera == camera_id:
            candidate.slot = slot
            continue
        others_s = max(others_s, measurement.detected_s)
        if measurement.scan == scan.number:
            information = add(information, mat(measurement.information))
            information_vector = moved(information_vector, vec(measurement.information_vector), 1.0)
            odds = min(odds * measurement.existence_ratio, limits.MAX_ODDS)
            candidate.witnesses += measurement.probability > const.LIKELY
    candidate.placed_by_others = candidate.witnesses > 0 or others_s >= track.detected_s - const.RECENT_S
    if trace(information) > 0:
        A = inverse(add(inverse(A), information))
        p = moved(p, apply(A, information_vector), 1.0)
        A = add(A, scaled(predicted.C, (scan.newest_s - scan.time_s) ** 2))  # those frames were not of this instant
    candidate.existence = min(odds / (1 + odds), limits.MAX_EXISTENCE)
    put_vec(candidate.p, p)
    put_mat(candidate.A, A)


@kernel
def _region(state: State, camera: Camera) -> Box:
    """Around the frame's detections, and around its camera's reach."""
    region, margin_m = box(camera.reach_m), 0.0
    moved_m = 2 * const.PERSON_LENGTH_M + limits.SEARCH_SPEED_M_S * camera.interval_s
    for row in detection_rows(camera):
        detection = state.detections[row]
        variance_m2 = trace(mat(detection.R)) + trace(mat(detection.unaligned_R))
        spread_m = min(math.sqrt(const.OUTLIER_NIS * variance_m2), limits.WIDEST_SEARCH_M)
        margin_m = max(margin_m, state.kinds[detection.stated.kind].speed_factor * moved_m + spread_m)
        region = grid.union(region, grid.around(vec(detection.z), 0.0))
    return grid.widened(region, margin_m, margin_m)


@kernel
def gather(state: State, camera_id: int) -> int:
    """Fill `state.candidates` for the camera's frame, and return their number."""
    scan, found, region = state.scan[0], state.found, _region(state, state.cameras[camera_id])
    nearby = grid.search(state.track_grid, region, found)
    for index in range(scan.gridded_tracks, scan.track_count):
        if grid.contains(region, vec(state.tracks[index].p)):
            found[nearby] = index
            nearby += 1
    count = 0
    for place in range(nearby):
        if not state.tracks[found[place]].dormant:
            _describe(state, camera_id, found[place], state.candidates[count])
            count += 1
    return count
