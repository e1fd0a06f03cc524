"""A camera's calibration error as a table over the floor, which compiled code can interpolate.

The error grows fast with the range, so the nodes lie closer together near the camera. On each axis, their coordinate is
asinh of the distance from the camera over its height.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sigmatrack_common.calibration_error import in_picture, own_error, region_in_view
from sigmatrack_common.observations import Array
from sigmatrack_common.site import Site
from sigmatrack_server.tracking.limits import ERROR_MAP_MARGIN, ERROR_MAP_SIDE, ERROR_MODES


class ErrorMap(NamedTuple):
    region: Array  # the least and the most of its nodes' coordinates, in which they are evenly spaced
    modes_m: Array  # by row, column, mode and axis


def error_map(site: Site, name: str) -> ErrorMap | None:
    """None if the camera has no error of its own, or sees nothing of the bounds."""
    if (error := own_error(site, name)) is None:
        return None
    low_m, high_m = region_in_view(site, error.camera)
    foot_m, height_m = error.camera.centre_m[:2], error.camera.centre_m[2]
    region = np.arcsinh((np.array([low_m, high_m]) - foot_m) / height_m)
    nodes = np.stack(np.meshgrid(*np.linspace(region[0], region[1], ERROR_MAP_SIDE).T), axis=-1).reshape(-1, 2)
    nodes_m = foot_m + height_m * np.sinh(nodes)
    seen_m = nodes_m[in_picture(error.camera, nodes_m, ERROR_MAP_MARGIN)]
    if not (len(seen_m) and (high_m > low_m).all()):
        return None
    H = error.modes(seen_m)
    # Keep the combinations of modes that matter most, with each place counting alike whatever the size of its error.
    relative = (H / np.linalg.norm(H, axis=(1, 2), keepdims=True)).reshape(-1, H.shape[2])
    leading = np.linalg.eigh(relative.T @ relative)[1][:, ::-1][:, :ERROR_MODES]
    modes_m = np.zeros((len(seen_m), ERROR_MODES, 2))
    modes_m[:, : leading.shape[1]] = (H @ leading).swapaxes(1, 2)
    nearest = np.linalg.norm(nodes_m[:, None] - seen_m, axis=2).argmin(axis=1)
    return ErrorMap(region.ravel(), modes_m[nearest].reshape(ERROR_MAP_SIDE, ERROR_MAP_SIDE, ERROR_MODES, 2))
