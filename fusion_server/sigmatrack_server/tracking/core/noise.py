"""What each camera learns of its own errors, along its line of sight and across it, without truth.

A detection's innovation is taken from the track as the past and the other cameras have it. Its size tells the factor
on the stated variance (Bar-Shalom, Li and Kirubarajan, 2001), and its correlation with the one before tells how much
of the error repeats. For a track that the camera has placed alone, innovations show only the error that is fresh in
each frame. For one that others have placed, they show all that the cameras don't share. So each case has its own
values.
"""

from __future__ import annotations

import math

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.constants import Priors
from sigmatrack_server.tracking.core.layout import mat, vec
from sigmatrack_server.tracking.core.state import (
    ACROSS,
    ALONG,
    Camera,
    Detection,
    Kind,
    Measurement,
    Setup,
    State,
)
from sigmatrack_server.tracking.matrix import (
    ORIGIN,
    Mat,
    Vec,
    clip,
    dot,
    minus,
    moved,
    outer,
    scaled,
    stretched,
    variance_along,
)


@kernel
def scaled_covariance(priors: Priors, kind: Kind, camera: Camera, detection: Detection, placed_by_others: bool) -> Mat:
    """The covariance with which the detection is associated and filtered."""
    scales = camera.scale[int(placed_by_others)]
    along, across = max(scales[ALONG], priors.least_scale), max(scales[ACROSS], priors.least_scale)
    return scaled(stretched(mat(detection.R), vec(detection.sight), along, across), kind.scale)


@kernel
def cut_offset(priors: Priors, camera: Camera, kind: Kind, p: Vec) -> Vec:
    """How far behind an object it seems to be if its lower part is hidden: the mean, and the deviation too."""
    share = camera.calibrated * priors.cut_range * min(kind.height_m / max(camera.centre_m[2], limits.NEAREST_M), 1.0)
    return moved(ORIGIN, minus(p, vec(camera.centre_m)), share)


@kernel
def cut_covariance(priors: Priors, camera: Camera, kind: Kind, detection: Detection, cut: float) -> Mat:
    """What the probability `cut` of that adds to a detection's covariance, as far as it is higher than usual."""
    return scaled(outer(cut_offset(priors, camera, kind, vec(detection.z))), max(cut - priors.cut, 0.0))


@kernel
def _persistent_share(setup: Setup, kind: Kind, camera: Camera, case: int, axis: int) -> float:
    """Of the stated variance: what repeats, and what innovations fail to show, as no error is less than stated."""
    if not setup.learn:
        return kind.persistent
    scale = kind.scale * camera.scale[case, axis]
    repeated = clip(camera.repeated[case, axis], 0.0, 1.0)
    whole = scale if case else scale / (1 - min(repeated, 2 / 3))  # a filter follows part of what repeats
    return max(max(whole, 1.0) - scale * (1 - repeated), kind.persistent)


@kernel
def persistent_covariance(
    setup: Setup, kind: Kind, camera: Camera, detection: Detection, placed_by_others: bool
) -> Mat:
    """Of the part of the detection's error that no filter averages away."""
    along = _persistent_share(setup, kind, camera, int(placed_by_others), ALONG)
    across = _persistent_share(setup, kind, camera, int(placed_by_others), ACROSS)
    return stretched(mat(detection.R), vec(detection.sight), along, across)


@kernel
def note_innovation(measurement: Measurement, sight: Vec, y: Vec, S: Mat, R: Mat) -> None:
    """Keep it until the scan closes, in deviations, with the share of its variance that is the detection's."""
    for axis, direction in ((ALONG, sight), (ACROSS, (-sight[1], sight[0]))):
        variance_m2 = variance_along(S, direction)
        measurement.innovation[axis] = dot(y, direction) / math.sqrt(variance_m2)
        measurement.own_share[axis] = variance_along(R, direction) / variance_m2


@kernel
def learn_errors(state: State, measurement: Measurement) -> None:
    """A step of stochastic gradient on the likelihood: log scale grows with the innovation's square above 1."""
    camera, case = state.cameras[measurement.camera], int(measurement.placed_by_others)
    camera.error_samples[case] = min(camera.error_samples[case] + 1, const.MEMORY)
    rate = 1 / (const.PRIOR_SAMPLES + camera.error_samples[case] + camera.detection_count)
    farthest = math.sqrt(const.OUTLIER_NIS)
    for axis in (ALONG, ACROSS):
        u, u_before = clip(measurement.innovation[axis], -farthest, farthest), measurement.innovation_before[axis]
        scale = camera.scale[case, axis] * (
            1 + 2 * rate * measurement.own_share[axis] * (u * u * state.priors[0].inflation - 1)
        )
        camera.scale[case, axis] = clip(scale, 1 / const.LEARNED_RANGE, const.LEARNED_RANGE)
        camera.repeated[case, axis] += rate * (u * u_before - camera.repeated[case, axis])
        measurement.innovation_before[axis] = u
