"""The door of the core: only possible observations become detections."""

from __future__ import annotations

from typing import Any

from sigmatrack_common.observations import SCORE_STEPS, Array
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core.layout import put_mat, put_vec

WRONG_SHAPES = -1


@kernel
def _admit(detection: Any, kind_count: int, x: float, y: float, xx: float, xy: float, yy: float) -> bool:
    """Give a detection, which has its other columns, its mean and covariance. Returns whether it is possible.

    Every comparison is false for NaN.
    """
    widening = limits.MIN_ROUNDNESS * (xx + yy)
    put_vec(detection.mean_m, (x, y))
    put_mat(detection.covariance_m2, (xx + widening, xy, xy, yy + widening))
    return (
        abs(x) < limits.MAX_POSITION_M
        and abs(y) < limits.MAX_POSITION_M
        and limits.MIN_VARIANCE_M2 < xx < limits.MAX_VARIANCE_M2
        and limits.MIN_VARIANCE_M2 < yy < limits.MAX_VARIANCE_M2
        and xy * xy < xx * yy
        and 0 <= detection.score <= 1
        and 0 <= detection.kind < kind_count
    )


def admit_arrays(means_m: Array, covariances_m2: Array, attributes: Array, kind_count: int, admitted: Array) -> int:
    """Write the possible ones to `admitted`, and return their number or WRONG_SHAPES."""
    if means_m.shape[1] != 2 or covariances_m2.shape != (len(means_m), 2, 2):
        return WRONG_SHAPES
    count = 0
    for row in range(len(means_m)):
        xx, xy = covariances_m2[row, 0, 0], covariances_m2[row, 0, 1]
        yx, yy = covariances_m2[row, 1, 0], covariances_m2[row, 1, 1]
        if (xy - yx) ** 2 <= limits.MAX_ASYMMETRY * xx * yy:
            admitted[count] = attributes[min(row, len(attributes) - 1)]
            count += _admit(admitted[count], kind_count, means_m[row, 0], means_m[row, 1], xx, (xy + yx) / 2, yy)
    return count


def admit_objects(objects: Array, defaults: Array, kind_count: int, admitted: Array) -> int:
    """The same for OBJECT rows, whose covariance is L L'."""
    count = 0
    for row in range(len(objects)):
        item, detection = objects[row], admitted[count]
        l_xx, l_yx, l_yy = 1.0 * item.l_xx, 1.0 * item.l_yx, 1.0 * item.l_yy  # in double precision
        if l_xx > 0 and l_yy > 0:
            admitted[count] = defaults[0]
            detection.score, detection.kind = item.score / SCORE_STEPS, item.kind
            count += _admit(detection, kind_count, item.x, item.y, l_xx * l_xx, l_xx * l_yx, l_yx * l_yx + l_yy * l_yy)
    return count
