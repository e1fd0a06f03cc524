"""What the tracker learns of how things move, without truth.

The innovations of a filter with the right noise are white, and of the size that it expects (Bar-Shalom, Li and
Kirubarajan, 2001). So innovations that are large, or that point the same way scan after scan, raise the acceleration
noise: at once for their own track, and slowly for its kind.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core.layout import mat, put_vec, vec
from sigmatrack_server.tracking.core.measurements import is_detection
from sigmatrack_server.tracking.core.noise import learn_errors
from sigmatrack_server.tracking.core.rest import is_moving
from sigmatrack_server.tracking.core.state import (
    NONE,
    Kind,
    State,
    gaussian,
)
from sigmatrack_server.tracking.kalman import predict
from sigmatrack_server.tracking.matrix import (
    ORIGIN,
    ZERO,
    Mat,
    Vec,
    add,
    apply,
    clip,
    dot,
    inverse,
    moved,
    scaled,
    whitened,
)


class Detected(NamedTuple):
    """Sums over the cameras that detected a track in this scan."""

    cameras: int
    information: Mat  # 1/m^2, with outliers at their full weight
    information_vector: Vec  # 1/m
    delays_s: float  # from the scan's start to their frames
    sure: bool  # whether each is surely the track's, in order, and from a camera that is trusted


@kernel
def _detected(state: State, index: int) -> Detected:
    scan = state.scan[0]
    cameras, information, information_vector, delays_s, sure = 0, ZERO, ORIGIN, 0.0, True
    for slot in range(state.tracks[index].measurement_count):
        measurement = state.measurements[index][slot]
        if is_detection(scan, measurement):
            unweighting = 1 / measurement.outlier_weight
            information = add(information, scaled(mat(measurement.information), unweighting))
            information_vector = moved(information_vector, vec(measurement.information_vector), unweighting)
            cameras, delays_s = cameras + 1, delays_s + max(measurement.time_s - scan.time_s, 0.0)
            sure &= measurement.probability > const.SURE and measurement.time_s >= scan.time_s
            sure &= not state.cameras[measurement.camera].suspect
    return Detected(cameras, information, information_vector, delays_s, sure)


@kernel
def _learn_acceleration(state: State, kind: Kind, size: float, log_adaptation: float) -> None:
    """log q grows with the innovation's `size` above 1, and with how far its track has had to raise q."""
    priors = state.priors[0]
    kind.samples = min(kind.samples + 1, const.MEMORY)
    rate = 1 / (kind.samples + const.PRIOR_SAMPLES * (1 + state.scan[0].track_count))
    q = kind.acceleration * math.exp(rate * (2 * (size - 1) + log_adaptation - 1))
    usual = priors.acceleration_m2_s3 * kind.speed_factor**2
    kind.acceleration = clip(q, usual / priors.most_adaptation, usual * const.LEARNED_RANGE**2)


@kernel
def learn_noise(state: State, index: int) -> None:
    """Take in one track's measurements of the scan that is closing, before they update it.

    They are fused into one innovation y, of covariance S = A + (sum Y)^-1. Its whitened form u = S^(-1/2) y has the
    size u' u / 2, and the correlation u' u_before / 2 with the scan before. Those should average 1 and 0. A thing at
    rest says nothing of how its kind moves.
    """
    track, detected = state.tracks[index], _detected(state, index)
    u_before = vec(track.innovation)
    put_vec(track.innovation, ORIGIN)
    if detected.cameras == 0 or track.initiator != NONE:
        return
    fused_R, dt = inverse(detected.information), detected.delays_s / detected.cameras
    u = whitened(apply(fused_R, detected.information_vector), add(predict(gaussian(track), dt, track.q).A, fused_R))
    put_vec(track.innovation, u)
    size = min(dot(u, u) / 2 * state.priors[0].inflation, const.OUTLIER_NIS)
    log_adaptation = track.log_adaptation + state.priors[0].adaptation * dot(u, u_before) / 2
    most = state.priors[0].most_adaptation if state.setup[0].learn else const.LEARNED_RANGE  # as its kind's can't help
    track.log_adaptation = clip(log_adaptation, 0.0, math.log(most))
    if not (state.setup[0].learn and track.confirmed and detected.sure):
        return
    if is_moving(track):
        _learn_acceleration(state, state.kinds[track.kind], size, track.log_adaptation)
    for slot in range(track.measurement_count):
        if is_detection(state.scan[0], state.measurements[index][slot]):
            learn_errors(state, state.measurements[index][slot])
