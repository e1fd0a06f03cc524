"""From a detector's boxes to Gaussians on the floor, given the camera and the object's size.

Each edge of a box spans a plane with the camera's centre, and the body touches that plane. For a body of known shape
this is a linear equation in its place on the floor, whatever the view and the lens. Four edges give four equations,
which least squares solves. That is done for each shape that the body may have, both whole and with its lower part
hidden. The Gaussian has the moments of the mixture, in which each solution counts as well as it fits.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sigmatrack_common.geometry import Camera
from sigmatrack_common.observations import Array
from sigmatrack_common.site import ObjectKind
from sigmatrack_edge.detection.box_edges import BoxNoise, EdgeModel, Hypotheses

FREEDOM = 4.0  # of the Student's t that a box's misfit follows
FISHEYE_PASSES = 3  # there the edges are curves, so each plane is laid anew where the body touches
MAX_COVER_PAIRS = 1 << 20
TINY = 1e-9

ACROSS_EDGE = np.array([[1, 0], [0, 1], [1, 0], [0, 1]])  # for the left, top, right and bottom edge
ALONG_EDGE = np.array([[0, -1], [1, 0], [0, 1], [-1, 0]])  # clockwise


class Located(NamedTuple):
    usable: Array  # for each box; the other fields are of the usable ones
    means_m: Array
    covariances_m2: Array
    plausibility: Array  # from 0 to 1


class Solutions(NamedTuple):
    """Each is (2, shapes, n)."""

    x_m: Array  # from the camera
    y_m: Array
    xx_m2: Array  # the covariance
    xy_m2: Array
    yy_m2: Array
    fit: Array  # the prior, times how far the misfit lowers the likelihood
    weights: Array  # the posterior


def well_formed(boxes: Array) -> Array:
    return np.isfinite(boxes).all(axis=1) & (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])


def covered_shares(boxes: Array) -> Array:
    """For one frame's boxes, the share of each bottom edge that lies within a box that reaches lower."""
    shares = []
    for part in np.array_split(boxes[:, None], 1 + len(boxes) ** 2 // MAX_COVER_PAIRS):
        overlap = np.minimum(part[..., 2], boxes[:, 2]) - np.maximum(part[..., 0], boxes[:, 0])
        in_front = (boxes[:, 3] > part[..., 3]) & (boxes[:, 1] < part[..., 3])
        shares.append(
            overlap.sum(axis=1, where=in_front & (overlap > 0)) / np.maximum(part[:, 0, 2] - part[:, 0, 0], TINY)
        )
    return np.concatenate(shares).clip(0, 1)


def _on_edges(boxes: Array, points_px: Array) -> Array:
    """Points (4, n, 2), one for each edge, moved straight onto their edges."""
    within = np.clip(points_px, boxes[:, :2], boxes[:, 2:])
    return np.where(ACROSS_EDGE[:, None], boxes.T[..., None], within)


def _moments(found: Solutions) -> tuple[Array, Array]:
    """The mixture's means (n, 2), from the camera, and its covariances (n, 2, 2)."""

    def mean(values: Array) -> Array:
        return np.einsum("csn,csn->n", found.weights, values)

    x_m, y_m = mean(found.x_m), mean(found.y_m)
    dx_m, dy_m = found.x_m - x_m, found.y_m - y_m
    xx, xy, yy = mean(found.xx_m2 + dx_m**2), mean(found.xy_m2 + dx_m * dy_m), mean(found.yy_m2 + dy_m**2)
    return np.column_stack([x_m, y_m]), np.column_stack([xx, xy, xy, yy]).reshape(-1, 2, 2)


class BoxGeometry:
    def __init__(self, camera: Camera, size: ObjectKind, noise: BoxNoise = BoxNoise()) -> None:  # noqa: B008
        self._camera, self._noise, self._size = camera, noise, size
        self._edges = EdgeModel(camera, size, noise)
        self.habits = self._edges.habits

    def _planes(self, boxes: Array, touching_px: Array) -> Array:
        """The unit normals (4, n, 3), into the box, of the planes that touch its edges at those points."""
        step_px = ALONG_EDGE[:, None] * (boxes[:, 2:] - boxes[:, :2]) / 8
        behind, ahead = self._camera.directions(np.stack([touching_px - step_px, touching_px + step_px]))
        normals = np.cross(behind, ahead)
        return normals / np.maximum(np.linalg.norm(normals, axis=-1, keepdims=True), TINY)

    def _solve(self, normals: Array, towards: Array, hypotheses: Hypotheses) -> Solutions:
        """Weighted least squares. A solution's weight is its marginal likelihood.

        That is a density of the edges' four angles, with a prior that is flat in the bearing and the log of the range.
        Together those two bring in the square of the depth.
        """

        def over_edges(a: Array, b: Array) -> Array:
            return np.einsum("...en,...en->...n", a, b)

        n_x, n_y, offsets_m, w = normals[..., 0], normals[..., 1], hypotheses.offsets_m, 1 / hypotheses.variances_m2
        xx, xy, yy = over_edges(w, n_x * n_x), over_edges(w, n_x * n_y), over_edges(w, n_y * n_y)
        weighted = w * offsets_m
        b_x, b_y = over_edges(weighted, n_x), over_edges(weighted, n_y)
        determinant = np.maximum(xx * yy - xy * xy, TINY)
        x_m, y_m = (yy * b_x - xy * b_y) / determinant, (xx * b_y - xy * b_x) / determinant
        misfit = np.maximum(over_edges(weighted, offsets_m) - x_m * b_x - y_m * b_y, 0)

        rise_m = self._size.height / 2 - self._camera.centre_m[2]
        depth_m = np.maximum(x_m * towards[:, 0] + y_m * towards[:, 1] + rise_m * towards[:, 2], TINY)
        fit = hypotheses.priors * (depth_m > TINY) / (1 + misfit / FREEDOM) ** (FREEDOM / 2 + 1)
        weights = (fit + TINY**2) * depth_m**2 * np.sqrt(w.prod(axis=2) / determinant)
        spread = (FREEDOM + misfit) / (FREEDOM + 2) / determinant
        return Solutions(x_m, y_m, yy * spread, -xy * spread, xx * spread, fit, weights / weights.sum(axis=(0, 1)))

    def _touching_px(self, normals: Array, found: Solutions) -> Array:
        """Where in the picture (4, n, 2) each box's likeliest body comes nearest to each plane."""
        points_m = self._edges.points_m[found.weights.sum(axis=0).argmax(axis=0)].astype(float)
        nearest = np.einsum("enk,npk->enp", normals, points_m).argmin(axis=2)
        touching_m = points_m[np.arange(len(points_m)), nearest]
        touching_m[..., :2] += self._camera.centre_m[:2] + _moments(found)[0]
        return np.nan_to_num(self._camera.project(touching_m))

    def _blur_m2(self, from_camera_m: Array, covered: Array) -> Array:
        """The variance in any direction of where a body's middle is, and of one pixel there."""
        noise, width_m = self._noise, min(self._size.length, self._size.width)
        middle_m = noise.centre * width_m * (1 + (noise.covered_centre - 1) * covered)
        range_m2 = (from_camera_m**2).sum(axis=1) + self._camera.centre_m[2] ** 2
        return middle_m**2 + range_m2 / self._camera.matrix[0, 0] ** 2

    def locate(self, boxes: Array, covered: Array) -> Located:
        """For boxes (n, 4) as left, top, right, bottom. One of no size or wholly above the horizon is not usable."""
        camera, usable = self._camera, well_formed(boxes)
        middles_px = _on_edges(boxes[usable], (boxes[usable, :2] + boxes[usable, 2:]) / 2)
        directions = camera.directions(middles_px)
        grounded = (directions[..., 2] < 0).any(axis=0)
        usable[usable] = grounded
        boxes, covered, towards = boxes[usable], covered[usable], directions[:, grounded].mean(axis=0)
        towards /= np.linalg.norm(towards, axis=1, keepdims=True)

        normals = self._planes(boxes, middles_px[:, grounded])
        found = self._solve(normals, towards, self._edges.hypotheses(boxes, covered, normals))
        for _ in range(FISHEYE_PASSES - 1 if camera.fisheye else 0):
            normals = self._planes(boxes, _on_edges(boxes, self._touching_px(normals, found)))
            found = self._solve(normals, towards, self._edges.hypotheses(boxes, covered, normals))

        fit = found.fit.sum(axis=(0, 1))
        plausibility = fit / (fit + self._noise.implausible)
        self._edges.count(boxes, covered, found.weights)
        from_camera_m, covariances_m2 = _moments(found)
        covariances_m2 += self._blur_m2(from_camera_m, covered)[:, None, None] * np.eye(2)
        return Located(usable, camera.centre_m[:2] + from_camera_m, covariances_m2, plausibility)
