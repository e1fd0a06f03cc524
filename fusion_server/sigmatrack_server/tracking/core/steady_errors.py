"""Errors that last from frame to frame, which no filter can average away: a view's, a calibration's and the labels'.

They are left out of the filter, and added to the reported covariance with the weights that fuse the cameras, as in a
Schmidt-Kalman filter (Bar-Shalom, Li and Kirubarajan, 2001).
"""

from __future__ import annotations

from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core.layout import Rows, mat, put_mat
from sigmatrack_server.tracking.core.state import (
    Camera,
    Detection,
    Kind,
    Measurement,
    Track,
)
from sigmatrack_server.tracking.matrix import (
    ZERO,
    Mat,
    add,
    eye,
    inverse,
    product,
    sandwich,
    scaled,
    trace,
)


@kernel
def note_detection(measurement: Measurement, detection: Detection, R: Mat, persistent_R: Mat) -> None:
    """R is the covariance with which the detection is filtered."""
    put_mat(measurement.persistent_R, persistent_R)
    put_mat(measurement.calibration_R, mat(detection.calibration_R))
    put_mat(measurement.unaligned_R, mat(detection.unaligned_R))
    put_mat(measurement.camera_weight, inverse(add(R, mat(detection.calibration_R))))


@kernel
def considered(kind: Kind, track: Track) -> Mat:
    """The covariance that no detection shows: the calibration's, and that of the labels behind the detector."""
    return add(mat(track.calibration_R), eye(kind.label_variance_m2))


@kernel
def discount_persistent(track: Track, fused_R: Mat) -> None:
    """The filter took the persistent error for a fresh one, so its own covariance holds a share of that already.

    About two thirds of that covariance come from the detections, and the rest from the motion.
    """
    persistent_R = mat(track.persistent_R)
    held = trace(mat(track.A)) / max(trace(fused_R), trace(persistent_R))
    put_mat(track.persistent_R, scaled(persistent_R, max(1 - 2 / 3 * held, 0.0)))


@kernel
def fuse(track: Track, measurements: Rows[Measurement], cameras: Rows[Camera], since_s: float) -> Mat:
    """Set each of the track's errors from those of the cameras that have detected it since then: sum K E K'.

    The weight of a camera is K = (sum W)^-1 W, where W is the inverse of its whole covariance. An error that all
    cameras share is not lessened by their number, so it is their weighted mean. Returns the covariance of
    their detections, fused.
    """
    total, persistent, calibration, unaligned, shared_m2 = ZERO, ZERO, ZERO, ZERO, 0.0
    for slot in range(track.measurement_count):
        if measurements[slot].detected_s >= since_s:
            total = add(total, mat(measurements[slot].camera_weight))
    F = inverse(total)
    for slot in range(track.measurement_count):
        measurement = measurements[slot]
        if measurement.detected_s >= since_s:
            K, camera = product(F, mat(measurement.camera_weight)), cameras[measurement.camera]
            persistent = add(persistent, sandwich(K, mat(measurement.persistent_R)))
            shared_m2 += trace(K) / 2 * camera.shared_variance_m2
            if camera.has_error_map:
                calibration = add(calibration, sandwich(K, mat(measurement.calibration_R)))
                unaligned = add(unaligned, sandwich(K, mat(measurement.unaligned_R)))
    put_mat(track.persistent_R, persistent)
    put_mat(track.calibration_R, add(calibration, eye(shared_m2)))
    put_mat(track.unaligned_R, unaligned)
    return add(F, scaled(calibration, -1.0))
