"""Each camera against the consensus of the others. A small difference teaches its bias, and a large one flags it."""

from __future__ import annotations

import math
from typing import NamedTuple

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel, large_kernel
from sigmatrack_server.tracking.core import calibration, grid, places
from sigmatrack_server.tracking.core.bias import learn_bias
from sigmatrack_server.tracking.core.freezing import is_still
from sigmatrack_server.tracking.core.layout import mat, put_mat, put_vec, vec
from sigmatrack_server.tracking.core.measurements import is_detection, is_late
from sigmatrack_server.tracking.core.posterior import body_covariance
from sigmatrack_server.tracking.core.rest import is_moving
from sigmatrack_server.tracking.core.state import (
    NONE,
    Camera,
    Candidate,
    Detection,
    Measurement,
    State,
    Track,
)
from sigmatrack_server.tracking.matrix import (
    ORIGIN,
    ZERO,
    Mat,
    Vec,
    add,
    apply,
    dot,
    inverse,
    mahalanobis,
    minus,
    moved,
    outer,
    scaled,
    trace,
)


class Consensus(NamedTuple):
    """Where the other cameras put a track in this scan."""

    p: Vec  # m, at the time of the frame that is compared
    covariance: Mat  # m^2
    witnesses: int  # how many they are
    witness: int  # one of them


class Sums(NamedTuple):
    """Weighted sums over one frame's detections of tracks that other cameras see too."""

    weight: float
    discord: float  # of those that disagree with the consensus
    offset_m: Vec  # from the consensus
    squares_m2: Mat  # the outer products of those offsets


@kernel
def _is_witness(state: State, camera_id: int, measurement: Measurement) -> bool:
    """Whether it is another camera's timely detection, and that camera is not known to be at fault."""
    other = state.cameras[measurement.camera]
    may_be_frozen = is_still(other) and not is_still(state.cameras[camera_id])
    at_fault = may_be_frozen or (other.suspect and other.outvoted)
    usable = not (at_fault or is_late(state.scan[0], other))
    return usable and measurement.camera != camera_id and is_detection(state.scan[0], measurement)


@kernel
def _carried(state: State, camera_id: int, track: Track, measurement: Measurement) -> tuple[Vec, Mat]:
    """A witness's detection at the time of the camera's frame. Its covariance is as stated, and what is unaligned."""
    dt = state.cameras[camera_id].time_s - max(measurement.time_s, state.scan[0].time_s)
    R = scaled(mat(measurement.stated.covariance_m2), state.kinds[track.kind].scale)
    R = add(add(R, mat(measurement.unaligned_R)), scaled(mat(track.C), dt * dt))
    return moved(vec(measurement.z), vec(track.v), dt), R


@kernel
def _consensus(state: State, camera_id: int, index: int) -> Consensus:
    """The fusion of the witnesses' detections alone: (sum Y)^-1 sum Y z, where Y is the inverse of a covariance."""
    track, information, information_vector, witnesses, witness = state.tracks[index], ZERO, ORIGIN, 0, NONE
    for slot in range(track.measurement_count):
        measurement = state.measurements[index][slot]
        if _is_witness(state, camera_id, measurement):
            z, R = _carried(state, camera_id, track, measurement)
            Y = inverse(R)
            information, information_vector = add(information, Y), moved(information_vector, apply(Y, z), 1.0)
            witnesses, witness = witnesses + 1, measurement.camera
    if witnesses == 0:
        return Consensus(ORIGIN, ZERO, witnesses, witness)
    fused_R = inverse(information)
    return Consensus(apply(fused_R, information_vector), fused_R, witnesses, witness)


@kernel
def _disagrees(state: State, camera_id: int, index: int, detection: Detection, consensus: Consensus) -> bool:
    """With the consensus, unless it fits one witness far better, since a camera that has moved may be among them."""
    track = state.tracks[index]
    kind, z = state.kinds[track.kind], vec(detection.stated.mean_m)
    harmless_R = scaled(body_covariance(kind), 1 / const.ELLIPSE_NIS)
    own_R = add(scaled(mat(detection.stated.covariance_m2), kind.scale), add(mat(detection.calibration_R), harmless_R))
    nis = mahalanobis(minus(z, consensus.p), add(own_R, add(consensus.covariance, mat(track.calibration_R))))
    if nis < const.ELLIPSE_NIS:
        return False
    for slot in range(track.measurement_count):
        measurement = state.measurements[index][slot]
        if _is_witness(state, camera_id, measurement):
            other_z, R = _carried(state, camera_id, track, measurement)
            S = add(add(own_R, R), mat(measurement.calibration_R))
            if mahalanobis(minus(z, other_z), S) < min(const.ELLIPSE_NIS, nis / const.ELLIPSE_NIS):
                return False
    return True


@kernel
def _mark_corroborated(state: State, candidate_count: int) -> None:
    for index in range(candidate_count):
        candidate = state.candidates[index]
        for place in range(candidate.hypothesis_count if candidate.witnesses else 0):
            hypothesis = state.hypotheses[index][place]
            state.detections[hypothesis.detection].corroborated |= hypothesis.probability > const.LIKELY


@kernel
def _should_detect(state: State, camera_id: int, candidate: Candidate) -> bool:
    """Whether the camera has followed this track before, or mostly detects what is there, so that no wall hides it.

    A thing that stands still may just be hidden, and a sensor without calibration may detect only some objects.
    """
    if candidate.visible <= const.LIKELY or not is_moving(state.tracks[candidate.track]):
        return False
    if candidate.slot != NONE and state.measurements[candidate.track][candidate.slot].followed_s >= const.LASTING_S:
        return True
    rate = places.detection_rate(places.place_at(state, camera_id, vec(candidate.p)), const.UNCHARTED)
    return state.cameras[camera_id].calibrated and rate > const.LIKELY


@kernel
def _own_detection(state: State, camera_id: int, index: int, p: Vec) -> tuple[int, float]:
    """A candidate's detection and its probability, or else the nearest strong one that no corroborated track took."""
    camera, candidate = state.cameras[camera_id], state.candidates[index]
    for place in range(candidate.hypothesis_count):
        hypothesis = state.hypotheses[index][place]
        if hypothesis.probability > const.LIKELY:
            return hypothesis.detection, hypothesis.probability
    kind = state.tracks[candidate.track].kind
    nearest, nearest_m = NONE, limits.KNOCK_SEARCH_LENGTHS * state.kinds[kind].length_m
    if _should_detect(state, camera_id, candidate):
        for place in range(grid.search(state.scratch_grid, grid.around(p, nearest_m), state.found)):
            row = camera.first_detection + state.found[place]
            detection = state.detections[row]
            y = minus(vec(detection.z), p)
            strong = detection.stated.score >= state.priors[0].strong_score * camera.mean_score
            strong &= math.pi * dot(y, y) * detection.background < 1  # a false one would not be expected so near
            if strong and detection.stated.kind == kind and not detection.corroborated and dot(y, y) < nearest_m**2:
                nearest, nearest_m = row, math.sqrt(dot(y, y))
    return nearest, 0.0


@kernel
def _learn_from(state: State, camera: Camera, track: Track, detection: Detection, consensus: Consensus) -> None:
    """The camera's bias and its calibration's error, unless the detection is an outlier."""
    kind, residual = state.kinds[track.kind], minus(vec(detection.z), consensus.p)
    S = add(scaled(mat(detection.stated.covariance_m2), kind.scale), consensus.covariance)
    unaligned_S = add(S, add(mat(detection.unaligned_R), mat(track.unaligned_R)))
    if mahalanobis(residual, unaligned_S) < const.OUTLIER_NIS:
        learn_bias(state.priors[0], camera, kind.length_m, detection, residual, unaligned_S)
        if camera.has_error_map:
            calibration.learn_error(camera, detection, residual, S)


@kernel
def _compare_candidate(state: State, camera_id: int, index: int, sums: Sums) -> Sums:
    """Add its offset to the sums. A detection that is not the track's counts as far as the track should be detected."""
    camera, candidate = state.cameras[camera_id], state.candidates[index]
    consensus = _consensus(state, camera_id, candidate.track)
    row, probability = _own_detection(state, camera_id, index, consensus.p) if consensus.witnesses else (NONE, 0.0)
    if row == NONE:
        return sums
    detection, track = state.detections[row], state.tracks[candidate.track]
    if probability > const.SURE and not camera.suspect:
        _learn_from(state, camera, track, detection, consensus)
    offset_m = minus(vec(detection.stated.mean_m), consensus.p)
    disagrees = _disagrees(state, camera_id, candidate.track, detection, consensus)
    camera.neighbour = consensus.witness
    camera.outvoted |= camera.suspect and disagrees and consensus.witnesses > 1
    weight = probability
    if probability == 0:
        weight = (1 - candidate.covered) * (candidate.in_view if camera.calibrated else 1.0)
    return Sums(
        sums.weight + weight,
        sums.discord + weight * disagrees,
        moved(sums.offset_m, offset_m, weight),
        add(sums.squares_m2, scaled(outer(offset_m), weight)),
    )


@kernel
def _follow(camera: Camera, sums: Sums) -> None:
    """Move the camera's recent means towards this frame's. They span RECENT_S, and several detections at least."""
    by_time = min((camera.time_s - camera.compared_s) / const.RECENT_S, 1.0)
    rate = min(by_time, sums.weight / (sums.weight + const.PRIOR_SAMPLES / 2))
    camera.discord += rate * (sums.discord / sums.weight - camera.discord)
    put_vec(camera.offset_m, moved(moved(ORIGIN, vec(camera.offset_m), 1 - rate), sums.offset_m, rate / sums.weight))
    kept_m2 = scaled(mat(camera.squares_m2), 1 - rate)
    put_mat(camera.squares_m2, add(kept_m2, scaled(sums.squares_m2, rate / sums.weight)))


@kernel
def _judge(camera: Camera) -> None:
    """Suspect a camera that disagrees more often than not. A lower bar for clearing it keeps that from flickering.

    It is knocked if the suspicion lasts, with an offset that is much the same for every object.
    """
    camera.suspect = camera.discord > (const.LIKELY / 2 if camera.suspect else const.LIKELY)
    offset_m = vec(camera.offset_m)
    if not camera.suspect:
        camera.suspect_s, camera.outvoted = 0.0, False
    elif camera.discord > const.LIKELY and dot(offset_m, offset_m) > const.LIKELY * trace(mat(camera.squares_m2)):
        camera.suspect_s += min(camera.time_s - camera.compared_s, const.RECENT_S)
    camera.knocked = camera.suspect_s >= const.LASTING_S


@large_kernel
def compare_with_others(state: State, camera_id: int, candidate_count: int) -> None:
    """For a frame that was just associated for the last time, so that the scratch space is still its own."""
    camera, sums = state.cameras[camera_id], Sums(0.0, 0.0, ORIGIN, ZERO)
    _mark_corroborated(state, candidate_count)
    for index in range(candidate_count):
        if state.candidates[index].witnesses and state.tracks[state.candidates[index].track].confirmed:
            sums = _compare_candidate(state, camera_id, index, sums)
    if sums.weight > 0:
        _follow(camera, sums)
        _judge(camera)
        camera.frozen = camera.suspect and is_still(camera) and not is_still(state.cameras[camera.neighbour])
    camera.compared_s = camera.time_s
