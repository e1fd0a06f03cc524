"""What follows from a detection by itself: its corrected position, its covariances, and its rival densities."""

from __future__ import annotations

import math

from sigmatrack_common.observations import SCORE_STEPS
from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.constants import Priors
from sigmatrack_server.tracking.core import bias, calibration, noise, places
from sigmatrack_server.tracking.core.layout import mat, put_mat, put_vec, vec
from sigmatrack_server.tracking.core.state import (
    NONE,
    Camera,
    Detection,
    Kind,
    State,
    is_slow,
)
from sigmatrack_server.tracking.matrix import (
    Mat,
    add,
    determinant,
    eye,
    minus,
    trace,
)


@kernel
def _density_factor(priors: Priors, kind: Kind, camera: Camera, R: Mat) -> float:
    """Larger objects come fewer to the square metre. So do vaguer detections, and those of a slow sensor."""
    side_m = kind.speed_factor * max(const.PERSON_LENGTH_M, priors.speed_m_s * camera.interval_s)
    return const.PERSON_LENGTH_M**2 / max(side_m**2, math.sqrt(determinant(R)))


@kernel
def place(state: State, camera_id: int, detection: Detection) -> None:
    """Set its position without the camera's bias, and its covariance. A suspect camera's grows by its offsets."""
    camera, stated = state.cameras[camera_id], detection.stated
    z, R = vec(stated.mean_m), mat(stated.covariance_m2)
    x, y = minus(z, vec(camera.centre_m))
    range_m = math.sqrt(x * x + y * y)
    put_vec(detection.sight, (x / range_m, y / range_m) if camera.calibrated and range_m > 0 else (1.0, 0.0))
    put_vec(detection.z, bias.corrected(state.priors[0], camera, state.kinds[stated.kind].length_m, detection))
    if camera.suspect:  # in all directions somewhat, since an offset differs over the floor
        R = add(R, add(mat(camera.squares_m2), eye(trace(mat(camera.squares_m2)) / 6)))
    put_mat(detection.R, R)
    calibration.correct(camera, state.error_maps[camera_id], detection)


@kernel
def prepare(state: State, camera_id: int, detection: Detection) -> None:
    """Fill in all that follows from `detection.stated`. Its clutter density grows with the odds against its score."""
    priors, camera, score = state.priors[0], state.cameras[camera_id], detection.stated.score
    kind = state.kinds[detection.stated.kind]
    place(state, camera_id, detection)
    R, unaligned_R = mat(detection.R), mat(detection.unaligned_R)
    put_mat(detection.scaled_R[0], noise.scaled_covariance(priors, kind, camera, detection, False))
    put_mat(detection.scaled_R[1], add(noise.scaled_covariance(priors, kind, camera, detection, True), unaligned_R))
    detection.initiated, detection.corroborated = NONE, False
    camera.has_seen_kind[detection.stated.kind] = 1

    factor = _density_factor(priors, kind, camera, R)
    detection.unaligned_sparseness = factor / _density_factor(priors, kind, camera, add(R, unaligned_R))
    doubtful = priors.doubtful_clutter * (1 - score) / (score + 1 / SCORE_STEPS)
    # Each object of a slow sensor is unexplained at first, and it has too few frames to outweigh that.
    counted = 0.0 if is_slow(camera) else places.clutter_density(state, camera_id, vec(detection.z))
    detection.background = (priors.clutter + doubtful) * factor + counted
    detection.cut = max(places.cut_rate(places.place_at(state, camera_id, vec(detection.z)), priors.cut), priors.cut)
    detection.birth = priors.birth * factor * max(camera.interval_s, priors.independent_s)
    detection.birth += places.birth_density(state, camera_id, vec(detection.z))
