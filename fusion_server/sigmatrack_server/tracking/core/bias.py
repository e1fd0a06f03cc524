"""Each camera's small steady bias, which is learned against the other cameras and removed from its detections.

The bias is linear in five parameters: a shift (x, y), a turn about the vertical, a shift along the line of
sight, and a tilt. An uncalibrated camera has only the shift. All are pulled towards zero, which settles the
part that the cameras share and so can't reveal.
"""

from __future__ import annotations

from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.constants import Priors
from sigmatrack_server.tracking.core.layout import vec
from sigmatrack_server.tracking.core.state import Camera, Detection
from sigmatrack_server.tracking.matrix import ORIGIN, Mat, Vec, apply, dot, inverse, minus, moved


@kernel
def _jacobian(priors: Priors, camera: Camera, length_m: float, detection: Detection) -> tuple[Vec, Vec, Vec, Vec, Vec]:
    """The columns h: how one prior deviation of each parameter moves the detection."""
    (x, y), sight = minus(vec(detection.stated.mean_m), vec(camera.centre_m)), vec(detection.sight)
    shift_m, turn = priors.bias_lengths * length_m, camera.calibrated * priors.bias_rad
    along_m = camera.calibrated * 2 * shift_m
    tilt = turn * dot((x, y), sight) / max(camera.centre_m[2], limits.NEAREST_M)
    return (shift_m, 0.0), (0.0, shift_m), (-turn * y, turn * x), moved(ORIGIN, sight, along_m), (tilt * x, tilt * y)


@kernel
def corrected(priors: Priors, camera: Camera, length_m: float, detection: Detection) -> Vec:
    """z - sum b h, for the bias b."""
    z = vec(detection.stated.mean_m)
    for parameter, h in enumerate(_jacobian(priors, camera, length_m, detection)):
        z = moved(z, h, -camera.bias[parameter])
    return z


@kernel
def learn_bias(priors: Priors, camera: Camera, length_m: float, detection: Detection, residual: Vec, S: Mat) -> None:
    """One step of leaky, normalised least mean squares, for a residual r from the other cameras, of covariance S.

    Each parameter moves by rate (h' S^-1 r - leak b) / (mean of h' S^-1 h + leak).
    """
    camera.bias_samples = min(camera.bias_samples + 1, const.MEMORY)
    S_inverse, leak = inverse(S), priors.bias_leak + const.PRIOR_SAMPLES / camera.bias_samples
    rate = 1 / (camera.bias_samples + const.PRIOR_SAMPLES * (1 + camera.detection_count))
    information = camera.bias_information
    for parameter, h in enumerate(_jacobian(priors, camera, length_m, detection)):
        weighted = apply(S_inverse, h)
        information[parameter] += (dot(weighted, h) - information[parameter]) / camera.bias_samples
        slope = dot(weighted, residual) - leak * camera.bias[parameter]
        camera.bias[parameter] += rate * slope / (information[parameter] + leak)
