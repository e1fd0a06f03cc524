"""Which detections each candidate may have made, and how likely each would then be."""

from __future__ import annotations

import math

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core import grid, manoeuvre
from sigmatrack_server.tracking.core.initiation import initiated_by
from sigmatrack_server.tracking.core.layout import Rows, mat, vec
from sigmatrack_server.tracking.core.noise import cut_offset
from sigmatrack_server.tracking.core.posterior import body_covariance
from sigmatrack_server.tracking.core.state import (
    NONE,
    Camera,
    Candidate,
    Hypothesis,
    State,
    detection_rows,
    is_similar,
    is_slow,
)
from sigmatrack_server.tracking.matrix import (
    add,
    eye,
    mahalanobis,
    minus,
    moved,
    outer,
    scaled,
    student_density,
    trace,
)


@kernel
def _place_for(candidate: Candidate, hypotheses: Rows[Hypothesis], likelihood: float) -> int:
    """Where a candidate keeps a new hypothesis: in a free place, in its weakest one's, or nowhere (NONE)."""
    if candidate.hypothesis_count < limits.MAX_HYPOTHESES:
        candidate.hypothesis_count += 1
        return candidate.hypothesis_count - 1
    weakest = 0
    for place in range(1, limits.MAX_HYPOTHESES):
        if hypotheses[place].likelihood < hypotheses[weakest].likelihood:
            weakest = place
    return weakest if hypotheses[weakest].likelihood < likelihood else NONE


@kernel
def _index_detections(state: State, camera: Camera) -> float:
    """Put the frame's detections into the scratch grid, and return the largest trace of their covariances."""
    widest_m2 = 0.0
    for row in detection_rows(camera):
        detection = state.detections[row]
        grid.put_point(state.scratch_grid, row - camera.first_detection, vec(detection.z))
        widest_m2 = max(widest_m2, trace(mat(detection.scaled_R[0])), trace(mat(detection.scaled_R[1])))
        detection.clutter = detection.background
    grid.build(state.scratch_grid, camera.detection_count)
    return widest_m2


@kernel
def _gate_candidate(state: State, camera: Camera, index: int, widest_m2: float) -> None:
    """With the innovation y, its covariance S = A + R, and Student's density t, the likelihood of a detection is

        g = (1 - cut) ((1 - m) t(y; S) + m t(y; S + manoeuvre)) + cut t(y - c; S + c c') + off_centre t(y; S + body),

    where m is the probability of a manoeuvre, and c lies along the line of sight. Near a confirmed track, a detection
    may also be a second one of that object, which counts as clutter. For a track that other cameras have placed, S
    also holds what the cameras may disagree by.
    """
    priors, candidate, hypotheses = state.priors[0], state.candidates[index], state.hypotheses[index]
    track = state.tracks[candidate.track]
    kind, p, A = state.kinds[track.kind], vec(candidate.p), mat(candidate.A)
    if candidate.placed_by_others:
        A = add(A, mat(track.unaligned_R))
    manoeuvre_odds = manoeuvre.prior_odds(state.scan[0], priors, track)
    m, c = manoeuvre_odds / (1 + manoeuvre_odds), cut_offset(priors, camera, kind, p)
    by_manoeuvre, by_body = eye(manoeuvre.variances(priors, kind, track, camera.time_s)[0]), body_covariance(kind)
    slack = add(add(by_manoeuvre, by_body), scaled(outer(c), 1 / 2))
    radius_m = math.sqrt(limits.GATE_NIS * (trace(A) + widest_m2 + trace(add(by_manoeuvre, by_body)) / 2))
    region = grid.union(grid.around(p, radius_m), grid.around(moved(p, c, 3.0), radius_m))
    for near in range(grid.search(state.scratch_grid, region, state.found)):
        row = camera.first_detection + state.found[near]
        detection = state.detections[row]
        y, S = minus(vec(detection.z), p), add(A, mat(detection.scaled_R[int(candidate.placed_by_others)]))
        if mahalanobis(y, add(S, slack)) > limits.GATE_NIS:
            continue
        same_kind = detection.stated.kind == track.kind
        confusable = camera.has_seen_kind[track.kind] and is_similar(kind, state.kinds[detection.stated.kind])
        if not (same_kind or confusable):
            continue
        on_body = student_density(y, add(add(S, by_body), mat(detection.R)))
        if track.confirmed and same_kind:
            detection.clutter += priors.duplicate * candidate.existence * on_body
        if_steady = 0.0
        if is_slow(camera):  # the prediction is then vague, and only things that kept their velocity can be told apart
            # Extrapolating two detections to a third multiplies their variance by six.
            if_steady = const.LIKELY * student_density(y, add(scaled(mat(detection.R), 6), by_body))
        if_cut = detection.cut * student_density(minus(y, c), add(S, outer(c))) if camera.calibrated else 0.0
        if_whole = (1 - m) * student_density(y, S) + m * student_density(y, add(S, by_manoeuvre))
        if_whole *= 1 - detection.cut * camera.calibrated
        likelihood = if_whole + priors.off_centre * on_body + if_cut + if_steady
        cut = if_cut / (likelihood + limits.LEAST_LIKELIHOOD)
        if not same_kind:
            likelihood *= const.UNEXPECTED
        if candidate.placed_by_others:  # against clutter and births that are as vague as it then is
            likelihood *= detection.unaligned_sparseness
        place = _place_for(candidate, hypotheses, likelihood)
        if place != NONE:
            hypothesis = hypotheses[place]
            hypothesis.detection, hypothesis.likelihood, hypothesis.cut = row, likelihood, cut


@kernel
def gate(state: State, camera_id: int, candidate_count: int) -> None:
    """Find each candidate's hypotheses, and each detection's clutter density."""
    camera = state.cameras[camera_id]
    widest_m2 = _index_detections(state, camera)
    for index in range(candidate_count):
        state.candidates[index].hypothesis_count = 0
        if not initiated_by(camera, state.tracks[state.candidates[index].track]):
            _gate_candidate(state, camera, index, widest_m2)
