"""Camera geometry.

| Frame  | Axes                                       | Unit   |
|--------|--------------------------------------------|--------|
| world  | right-handed, z up, the floor at z = 0     | metres |
| camera | x right, y down, z ahead                   | metres |
| ray    | (x / z, y / z) of the camera frame         | none   |
| pixel  | (0, 0) is the centre of the top left pixel | pixels |
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import cv2
import numpy as np

from common.errors import UserError
from common.observations import Array
from common.site import Site

_NO_MOTION = np.zeros(3)
_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-6)
_undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # OpenCV 5 merged the two


class Camera:
    """A calibrated camera of a site.

    A lens polynomial means nothing outside the picture, where feet often are. Past the picture's corners
    (or where the polynomial folds back) the distortion is therefore held at its last value.
    """

    def __init__(self, site: Site, name: str) -> None:
        config = site.camera(name)
        if not config.calibrated or config.size is None:
            raise UserError(f"camera {name!r} is not calibrated; give it size, matrix, rotation and translation")
        self.size_px = config.size
        self.matrix = np.array(config.matrix)
        self.distortion = np.array(config.distortion)
        self.camera_from_world = cv2.Rodrigues(np.array(config.rotation))[0]
        self.centre_m = -self.camera_from_world.T @ np.array(config.translation)
        if self.centre_m[2] <= 0:
            raise UserError(
                f"camera {name!r} lies at z = {self.centre_m[2]:.2f} m, not above the floor; "
                "give rotation and translation from world to camera, with z up"
            )
        self._focal, self._principal = self.matrix.diagonal()[:2], self.matrix[:2, 2]
        self._max_ray, self._max_bent = self._lens_limit()

    def _distort(self, rays: Array) -> Array:
        points = np.column_stack([rays, np.ones(len(rays))])
        return np.reshape(cv2.projectPoints(points, _NO_MOTION, _NO_MOTION, np.eye(3), self.distortion)[0], (-1, 2))

    def _lens_limit(self) -> tuple[float, float]:
        """The radius, before and after distortion, up to which the polynomial is trusted."""
        corner = np.hypot(*(np.maximum(self._principal, self.size_px - self._principal) / self._focal))
        radii = np.linspace(0, 4 * corner, 200)
        bent = self._distort(np.column_stack([radii, 0 * radii]))[:, 0]
        trusted = (bent[1:] < corner) & (np.diff(bent) > 0.2 * radii[1])
        last = min(int(np.argmin(np.append(trusted, False))) + 1, len(radii) - 1)
        return radii[last], bent[last]

    def to_camera(self, points_m: Array) -> Array:
        """World points (..., 3) in the camera's frame."""
        return (points_m - self.centre_m) @ self.camera_from_world.T

    def project(self, points_m: Array) -> Array:
        """Pixels (..., 2) of world points (..., 3); NaN behind the camera."""
        local = self.to_camera(points_m).reshape(-1, 3)
        if not len(local):
            return points_m[..., :2]
        rays = local[:, :2] / np.maximum(local[:, 2:], 1e-6)
        excess = np.maximum(1, np.hypot(*rays.T) / self._max_ray)[:, None]
        pixels = self._distort(rays / excess) * excess * self._focal + self._principal
        pixels[local[:, 2] <= 1e-6] = np.nan
        return pixels.reshape(*points_m.shape[:-1], 2)

    def rays(self, pixels: Array) -> Array:
        """Undistorted rays (..., 2) through pixels (..., 2)."""
        bent = ((pixels - self._principal) / self._focal).reshape(-1, 2)
        if len(bent) and self.distortion.any():
            excess = np.maximum(1, np.hypot(*bent.T) / self._max_bent)[:, None]
            inside = (bent / excess * self._focal + self._principal)[:, None]
            straight = _undistort(inside, self.matrix, self.distortion, R=None, P=None, criteria=_UNTIL_EXACT)
            bent = straight.reshape(-1, 2) * excess
        return bent.reshape(pixels.shape)

    def directions(self, pixels: Array) -> Array:
        """World directions (..., 3) through pixels (..., 2), scaled to one metre of depth."""
        return self.rays(pixels) @ self.camera_from_world[:2] + self.camera_from_world[2]

    def to_floor(self, pixels: Array, height_m: float = 0.0) -> Array:
        """Floor points (..., 2) under what is seen at pixels (..., 2) at that height; NaN beyond the horizon."""
        direction = self.directions(pixels)
        rise_m = height_m - self.centre_m[2]
        rise = np.where(direction[..., 2:] * np.sign(rise_m) > 1e-4, direction[..., 2:], np.nan)
        return self.centre_m[:2] + direction[..., :2] * (rise_m / rise)

    def gaussians_to_floor(self, pixels: Array, covariances_px2: Array, height_m: float = 0.0) -> tuple[Array, Array]:
        """Push means (n, 2) and covariances (n, 2, 2) from the picture to the floor, to first order."""
        step = 0.05
        floor = self.to_floor(pixels[:, None] + np.array([[0, 0], [step, 0], [0, step]]), height_m)
        jacobian_t = (floor[:, 1:] - floor[:, :1]) / step
        return floor[:, 0], jacobian_t.transpose(0, 2, 1) @ covariances_px2 @ jacobian_t

    @cached_property
    def border_px(self) -> Array:
        """Points around the picture's edge, in order."""
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * self.size_px - 0.5
        return np.concatenate([np.linspace(a, b, 8, endpoint=False) for a, b in zip(corners, corners[1:])])

    def footprint(self, range_m: float) -> Array:
        """The outline (n, 2) of the floor in view, out to `range_m` from the camera."""
        direction = self.directions(self.border_px)
        flat = np.maximum(np.hypot(direction[:, 0], direction[:, 1]), 1e-9)
        depth = np.minimum(self.centre_m[2] / np.maximum(-direction[:, 2], 1e-9), range_m / flat)
        return self.centre_m[:2] + direction[:, :2] * depth[:, None]


def same_shape(a: tuple[int, int], b: tuple[int, int]) -> bool:
    """Whether two picture sizes have one aspect ratio, up to the rounding of a resize."""
    return abs(a[0] * b[1] / (a[1] * b[0]) - 1) < 0.012


def rescale_pixels(pixels: Array, factor: Array | float) -> Array:
    """Where pixels lie after their picture is resized by `factor`."""
    return (pixels + 0.5) * factor - 0.5
