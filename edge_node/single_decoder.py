"""From a single-object network's five values to a Gaussian on the floor.

The values are the position as shares of the bounds, then (l_xx, l_yx, l_yy) of a factor L in metres. Squares are
taken here and not in the graph, where they could overflow FP16. This is plain arithmetic, so training runs it on
tensors.
"""

from __future__ import annotations

from typing import Any, Sequence

LEAST_VARIANCE_M2 = 1e-4  # the paper adds the identity, in cm^2


def gaussian(values: Any, bounds: Sequence[float]) -> tuple[tuple[Any, Any], tuple[Any, Any, Any, Any]]:
    """The mean (x, y) and the covariance (xx, xy, yx, yy) for values of shape (5, ...)."""
    across, up, l_xx, l_yx, l_yy = values
    mean = bounds[0] + across * (bounds[2] - bounds[0]), bounds[1] + up * (bounds[3] - bounds[1])
    xy = l_xx * l_yx
    return mean, (l_xx * l_xx + LEAST_VARIANCE_M2, xy, xy, l_yx * l_yx + l_yy * l_yy + LEAST_VARIANCE_M2)
