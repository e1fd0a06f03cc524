"""Whether a camera's picture has frozen: its detections stand still, while the others see things move."""

from __future__ import annotations

import math

from sigmatrack_common.observations import Array
from sigmatrack_server.tracking import constants as const
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core.layout import mat
from sigmatrack_server.tracking.core.state import Camera
from sigmatrack_server.tracking.matrix import trace


@kernel
def is_still(camera: Camera) -> bool:
    return camera.detection_count > 0 and camera.changed_s < camera.time_s - const.RECENT_S


@kernel
def note_frame(camera: Camera, time_s: float, detections: Array) -> None:
    """The detections have changed if the sum of their coordinates has moved by a deviation, which ends a freeze."""
    checksum_m, variance_m2 = 0.0, 0.0
    for row in range(len(detections)):
        checksum_m += detections[row].mean_m[0] + detections[row].mean_m[1] * math.pi  # so that no diagonal cancels
        variance_m2 += trace(mat(detections[row].covariance_m2))
    if (checksum_m - camera.checksum_m) ** 2 >= variance_m2:
        camera.checksum_m, camera.changed_s, camera.frozen = checksum_m, time_s, False
