"""A camera's pose, and if need be its lens, from points whose places in the world and in the picture are known."""

from __future__ import annotations

import cv2
import numpy as np
from scipy.optimize import least_squares

from common.observations import Array
from common.site import CameraConfig

FOCAL_GUESSES = np.geomspace(0.25, 4.0, 9)  # picture widths
# What is believed of an unknown lens, as means and deviations: the log of the focal length and the principal point's
# shift, both in picture widths, then k1 and k2. Points on one plane leave some of these open.
LENS_PRIOR = np.array([[np.log(0.7), 0, 0, 0, 0], [1.0, 0.01, 0.01, 0.15, 0.03]])


def lens_of(values: Array, size_px: tuple[int, int]) -> tuple[Array, Array]:
    """The camera matrix and distortion for values in the order of LENS_PRIOR."""
    focal, (cx, cy) = np.exp(values[0]) * size_px[0], (np.array(size_px) - 1) / 2 + values[1:3] * size_px[0]
    return np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]]), np.array([*values[3:5], 0, 0, 0])


def project(points_m: Array, pose: Array, matrix: Array, distortion: Array) -> Array:
    """Pixels (n, 2) of points (n, 3), for a pose of rotation and translation."""
    return cv2.projectPoints(points_m, pose[:3], pose[3:6], matrix, distortion)[0][:, 0]


def as_config(size_px: tuple[int, int], pose: Array, matrix: Array, distortion: Array) -> CameraConfig:
    values = {"matrix": matrix, "distortion": distortion, "rotation": pose[:3], "translation": pose[3:6]}
    return CameraConfig.model_validate({"size": size_px, **{key: value.tolist() for key, value in values.items()}})


def _first_pose(points_m: Array, pixels: Array, matrix: Array, distortion: Array) -> tuple[float, Array]:
    """The median error in pixels, and the pose."""
    found, rotation, translation = cv2.solvePnP(points_m, pixels, matrix, distortion, flags=cv2.SOLVEPNP_SQPNP)
    if not found:
        return np.inf, np.array([np.pi, 0, 0, 0, 0, 1])
    pose = np.concatenate([rotation, translation]).ravel()
    return float(np.median(np.hypot(*(project(points_m, pose, matrix, distortion) - pixels).T))), pose


def solve_camera(
    points_m: Array,
    pixels: Array,
    size_px: tuple[int, int],
    lens: tuple[Array, Array] | None = None,
    deviation_px: float | Array = 1.0,
) -> CameraConfig:
    """Fit to at least four points (n, 3) seen at pixels (n, 2). `lens` is the matrix and distortion, if known."""
    centre_m = points_m.mean(axis=0)  # far from the origin, rotation and translation are hard to tell apart
    points_m, pixels = np.ascontiguousarray(points_m - centre_m), np.ascontiguousarray(pixels, float)
    guesses = [np.zeros(0)] if lens else [np.array([np.log(focal), 0, 0, 0, 0]) for focal in FOCAL_GUESSES]
    tried = [(*_first_pose(points_m, pixels, *(lens or lens_of(guess, size_px))), guess) for guess in guesses]
    _, pose, guess = min(tried, key=lambda each: each[0])

    def residuals(values: Array) -> Array:
        errors = project(points_m, values, *(lens or lens_of(values[6:], size_px))) - pixels
        doubts = [] if lens else (values[6:] - LENS_PRIOR[0]) / LENS_PRIOR[1]
        return np.concatenate([(errors / np.reshape(deviation_px, (-1, 1))).ravel(), doubts])

    values = least_squares(residuals, np.concatenate([pose, guess]), loss="soft_l1", f_scale=2.0, x_scale="jac").x
    values[3:6] -= cv2.Rodrigues(values[:3])[0] @ centre_m
    return as_config(size_px, values, *(lens or lens_of(values[6:], size_px)))
