"""What one frame says of each track: from its detections to a measurement for each candidate."""

from __future__ import annotations

import math

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking.compiler import kernel, large_kernel
from sigmatrack_server.tracking.core import noise, steady_errors
from sigmatrack_server.tracking.core.candidates import gather
from sigmatrack_server.tracking.core.detectability import set_detectability
from sigmatrack_server.tracking.core.gating import gate
from sigmatrack_server.tracking.core.initiation import birth_weight, initiate_tracks, initiated_by
from sigmatrack_server.tracking.core.layout import mat, vec
from sigmatrack_server.tracking.core.measurements import fill, is_late, open_slot
from sigmatrack_server.tracking.core.propagation import marginals, propagate
from sigmatrack_server.tracking.core.state import NONE, Camera, Hypothesis, Measurement, State, detection_rows
from sigmatrack_server.tracking.matrix import (
    ORIGIN,
    ZERO,
    Mat,
    Vec,
    add,
    mahalanobis,
    minus,
    moved,
    outer,
    scaled,
)


@kernel
def _merged(state: State, camera: Camera, index: int) -> tuple[Vec, Mat]:
    """One Gaussian for all the detections that a candidate may have made.

    Moments are matched as in probabilistic data association: z = sum w_j z_j and R = sum w_j (R_j + d_j d_j'), where
    d_j = z_j - z. The weights w are a power of the association probabilities, so that the likeliest dominates. A
    detection says the less of the range, the likelier it is to be cut off.
    """
    candidate, hypotheses = state.candidates[index], state.hypotheses[index]
    kind, total, z, R = state.kinds[state.tracks[candidate.track].kind], 0.0, ORIGIN, ZERO
    for place in range(candidate.hypothesis_count):
        total += hypotheses[place].probability ** const.MERGE_POWER
    for place in range(candidate.hypothesis_count):
        weight = hypotheses[place].probability ** const.MERGE_POWER / total
        z = moved(z, vec(state.detections[hypotheses[place].detection].z), weight)
    for place in range(candidate.hypothesis_count):
        hypothesis = hypotheses[place]
        detection, weight = (
            state.detections[hypothesis.detection],
            hypothesis.probability**const.MERGE_POWER / total,
        )
        own_R, offset_m = mat(detection.scaled_R[int(candidate.placed_by_others)]), minus(vec(detection.z), z)
        by_cut = noise.cut_covariance(state.priors[0], camera, kind, detection, hypothesis.cut)
        R = add(R, scaled(add(add(own_R, by_cut), outer(offset_m)), weight))
    return z, R


@kernel
def _likeliest(state: State, index: int) -> Hypothesis:
    """Of a candidate that has any."""
    hypotheses, likeliest = state.hypotheses[index], 0
    for place in range(1, state.candidates[index].hypothesis_count):
        if hypotheses[place].probability > hypotheses[likeliest].probability:
            likeliest = place
    return hypotheses[likeliest]


@kernel
def _tempered(state: State, camera: Camera, ratio: float) -> float:
    """The likelihood ratio to the power of interval / independent_s, up to 1, as quick frames repeat their mistakes."""
    if is_late(state.scan[0], camera):
        return 1.0
    power = camera.interval_s / state.priors[0].independent_s
    return ratio if power >= 1 else math.exp(math.log(ratio) * power)


@kernel
def _write_position(state: State, index: int, measurement: Measurement, probability: float) -> None:
    candidate, likeliest, camera = state.candidates[index], _likeliest(state, index), state.cameras[measurement.camera]
    detection = state.detections[likeliest.detection]
    camera.contested |= probability > const.UNEXPECTED and likeliest.probability < const.SURE
    track, (z, R) = state.tracks[candidate.track], _merged(state, camera, index)
    y, A = minus(z, vec(candidate.p)), mat(candidate.A)
    if candidate.placed_by_others:
        A = add(A, mat(track.unaligned_R))
    fill(state, track, measurement, probability, mahalanobis(y, add(A, R)), z, R)
    measurement.stated = detection.stated
    if probability > const.LIKELY:
        measurement.placed_by_others = placed_by_others = candidate.placed_by_others
        kind = state.kinds[track.kind]
        own_R = noise.scaled_covariance(state.priors[0], kind, camera, detection, placed_by_others)
        persistent_R = noise.persistent_covariance(state.setup[0], kind, camera, detection, placed_by_others)
        persistent_R = add(persistent_R, noise.cut_covariance(state.priors[0], camera, kind, detection, detection.cut))
        measurement.cut = likeliest.cut
        steady_errors.note_detection(measurement, detection, own_R, persistent_R)
        noise.note_innovation(
            measurement, vec(detection.sight), y, add(A, mat(detection.scaled_R[int(placed_by_others)])), own_R
        )


@kernel
def _write_measurement(state: State, camera_id: int, index: int) -> None:
    """Of one candidate, once the messages have settled."""
    candidate, camera = state.candidates[index], state.cameras[camera_id]
    probability, ratio = marginals(candidate, state.hypotheses[index])
    if probability <= const.NEGLIGIBLE:
        probability = 0.0
    if probability == 0 and candidate.slot == NONE and candidate.detectable < const.NEGLIGIBLE:
        return
    slot = open_slot(state, camera_id, candidate.track, candidate.slot, probability)
    if slot == NONE:
        return
    measurement = state.measurements[candidate.track][slot]
    if probability > 0:
        _write_position(state, index, measurement, probability)
    else:
        fill(state, state.tracks[candidate.track], measurement, 0.0, 0.0, ORIGIN, ZERO)
    measurement.visible, measurement.covered = candidate.visible, candidate.covered
    measurement.detectable = candidate.detectable
    measurement.existence_ratio = _tempered(state, camera, ratio)


@large_kernel
def associate(state: State, camera_id: int) -> int:
    """Decide, or decide again, what the camera's frame in this scan says. Returns the number of candidates."""
    camera = state.cameras[camera_id]
    candidate_count = gather(state, camera_id)
    set_detectability(state, camera_id, candidate_count)
    gate(state, camera_id, candidate_count)
    for row in detection_rows(camera):
        state.detections[row].messages = birth_weight(state, camera_id, state.detections[row])
    propagate(state.candidates, state.hypotheses, candidate_count, state.detections)
    camera.contested = False
    for index in range(candidate_count):
        if not initiated_by(camera, state.tracks[state.candidates[index].track]):
            _write_measurement(state, camera_id, index)
    if not is_late(state.scan[0], camera):
        initiate_tracks(state, camera_id)
    return candidate_count
