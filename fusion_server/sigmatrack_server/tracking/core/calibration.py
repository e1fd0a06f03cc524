"""The error of a camera's calibration, where its floor points tell how large that may be.

At a place on the floor the error is H b. The modes H come from the camera's error map, and b is standard normal and the
same in every frame. It does two kinds of harm:

- Cameras disagree. So each camera's b is estimated against the others and removed, and what is still unknown of it
  widens a detection, but only for a track that other cameras have placed. What one camera sees alone stays sharp.
- What the cameras have in common never shows. `steady_errors` adds it to the reported covariance.
"""

from __future__ import annotations

import math

from sigmatrack_common.observations import Array
from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core.layout import box, put_mat, put_vec, vec
from sigmatrack_server.tracking.core.state import Camera, Detection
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
    minus,
    moved,
    outer,
    outer_of,
    scaled,
    symmetric,
)


@kernel
def _between_nodes(value: float, least: float, most: float) -> tuple[int, float]:
    """The error map's node at or before the value, and the share of the way to the next."""
    place = clip((value - least) / (most - least), 0.0, 1.0) * (limits.ERROR_MAP_SIDE - 1)
    node = min(int(place), limits.ERROR_MAP_SIDE - 2)
    return node, place - node


@kernel
def _look_up_modes(camera: Camera, error_map: Array, detection: Detection) -> None:
    least_x, least_y, most_x, most_y = box(camera.error_region)
    x, y = minus(vec(detection.z), vec(camera.centre_m))
    column, s = _between_nodes(math.asinh(x / camera.centre_m[2]), least_x, most_x)
    row, t = _between_nodes(math.asinh(y / camera.centre_m[2]), least_y, most_y)
    for mode in range(limits.ERROR_MODES):
        for axis in range(2):
            below = (1 - s) * error_map[row, column, mode, axis] + s * error_map[row, column + 1, mode, axis]
            above = (1 - s) * error_map[row + 1, column, mode, axis] + s * error_map[row + 1, column + 1, mode, axis]
            detection.modes[mode, axis] = (1 - t) * below + t * above


@kernel
def _with_error(camera: Camera, detection: Detection, mode: int) -> Vec:
    """The covariance of one of b's values with the detection's error: a row of P H'."""
    total = ORIGIN
    for other in range(limits.ERROR_MODES):
        total = moved(total, vec(detection.modes[other]), camera.error_covariance[mode, other])
    return total


@kernel
def correct(camera: Camera, error_map: Array, detection: Detection) -> None:
    """Take H b off the detection, and set the covariances of the whole error, H H', and of its unknown part, H P H'."""
    whole, unknown = ZERO, ZERO
    if camera.has_error_map:
        _look_up_modes(camera, error_map, detection)
        for mode in range(limits.ERROR_MODES):
            h, g = vec(detection.modes[mode]), _with_error(camera, detection, mode)
            put_vec(detection.z, moved(vec(detection.z), h, -camera.error[mode]))
            whole, unknown = add(whole, outer(h)), add(unknown, outer_of(h, g))
    put_mat(detection.calibration_R, whole)
    put_mat(detection.unaligned_R, symmetric(unknown))


@kernel
def learn_error(camera: Camera, detection: Detection, residual: Vec, noise: Mat) -> None:
    """A Kalman update of b and P, with the detection's residual from the other cameras, which has that other noise.

    Residuals in quick succession share their noise, so it is multiplied by how many come in LASTING_S.
    """
    repeats = max(1.0, const.LASTING_S / max(camera.time_s - camera.compared_s, limits.EPSILON))
    S = scaled(noise, repeats)
    for mode in range(limits.ERROR_MODES):
        h, g = vec(detection.modes[mode]), _with_error(camera, detection, mode)
        put_vec(camera.gain[mode], g)
        S = add(S, outer_of(h, g))
    S_inverse = inverse(symmetric(S))
    for mode in range(limits.ERROR_MODES):
        K = apply(S_inverse, vec(camera.gain[mode]))
        camera.error[mode] += dot(K, residual)
        for other in range(limits.ERROR_MODES):
            camera.error_covariance[mode, other] -= dot(K, vec(camera.gain[other]))
