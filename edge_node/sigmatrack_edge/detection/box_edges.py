"""Where a body stands, as each edge of its box tells it, under each hypothesis of its shape and of what is hidden."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sigmatrack_common.geometry import Camera
from sigmatrack_common.observations import Array
from sigmatrack_common.site import ObjectKind
from sigmatrack_edge.detection.bodies import bodies_of
from sigmatrack_edge.detection.box_habits import BoxHabits

AT_BORDER = 0.01  # of the picture's size; an edge so near it may be cut off by it

SIDES = np.array([[True], [False], [True], [False]])  # among the left, top, right and bottom edge
WHOLE, CUT = 0, 1
STANDING, PLUMB = 0, -1  # among an upright body's shapes


class BoxNoise(NamedTuple):
    """How detectors' boxes err. `benchmarks/tune.py` searches these."""

    edge: float = 0.023  # deviation of an edge, as a share of the box's extent across it
    outline: float = 0.2  # deviation of how far a body reaches sideways, as a share of its width
    height: float = 0.11  # and of its height, as a share
    centre: float = 0.094  # deviation of where its middle is taken to be, in widths
    covered_centre: float = 1.8  # the factor on that where a nearer box covers the feet
    hidden: float = 0.44  # the share of a body that lies beyond an edge that cuts it off: its mean and its deviation
    narrowed: float = 0.26  # of that share is also lost on each side when a nearer body hides the lower part
    cut_in_the_open: float = 0.04  # that a box ends above the feet although nothing is seen to cover them
    cut_when_covered: float = 0.17  # and where a nearer box does; each camera learns its own of both
    unusual: float = 0.03  # that an upright body is bent or lies
    implausible: float = 0.0027  # the fit at which a box's score is halved


class Hypotheses(NamedTuple):
    """What each edge says under each hypothesis: normal . p = offset, for the place p as seen from the camera."""

    offsets_m: Array  # (2, shapes, 4, n), for a WHOLE body and a CUT one
    variances_m2: Array  # of those
    priors: Array  # (2, shapes, n)


class EdgeModel:
    """Of one kind, in one camera."""

    def __init__(self, camera: Camera, size: ObjectKind, noise: BoxNoise) -> None:
        self._camera, self._size, self._noise = camera, size, noise
        self.points_m = bodies_of(size).astype(np.float32)
        self._outlines_m = np.full(len(self.points_m), noise.outline * min(size.length, size.width))
        if size.upright:
            self.points_m = np.concatenate([self.points_m, self.points_m[:1]])  # once more, for standing plumb
            self._outlines_m = np.append(self._outlines_m, self._outlines_m[STANDING])
            self._outlines_m[STANDING + 1 : PLUMB] *= 2  # there are many ways to bend or to lie
        self.habits = BoxHabits(camera.size_px, noise.cut_in_the_open, noise.cut_when_covered)

    def _reaches(self, normals: Array) -> tuple[Array, Array]:
        """How far each shape reaches against each normal, and its extent along it. Both are (shapes, 4, n).

        A body that stands plumb in the picture is as wide there as on the floor, whatever the calibration says.
        """
        along_m = np.tensordot(self.points_m, normals.astype(np.float32), (2, 2))
        reach_m, extent_m = -along_m.min(axis=1).astype(float), np.ptp(along_m, axis=1).astype(float)
        if self._size.upright:
            radius_m = self.points_m[STANDING, :, 0].max() * np.hypot(normals[..., 0], normals[..., 1])
            reach_m[PLUMB] = np.where(SIDES, radius_m, reach_m[STANDING])
            extent_m[PLUMB] = np.where(SIDES, 2 * radius_m, extent_m[STANDING])
        return reach_m, extent_m

    def _shape_priors(self) -> Array:
        shapes = len(self.points_m)
        if not self._size.upright:
            return np.full(shapes, 1 / shapes)
        priors = np.full(shapes, self._noise.unusual / (shapes - 2))
        priors[[STANDING, PLUMB]] = 1 - self.habits.plumb, self.habits.plumb
        return priors

    def hypotheses(self, boxes: Array, covered: Array, normals: Array) -> Hypotheses:
        """An edge that is cut off lies somewhere within the body.

        The picture's border takes half as much on average as something in front, since many bodies only touch it.
        """
        noise, up = self._noise, normals[..., 2]
        reach_m, extent_m = self._reaches(normals)
        of_detector_m2 = (noise.edge * extent_m) ** 2
        of_outline_m2 = self._outlines_m[:, None, None] ** 2 * (1 - up**2)
        of_height_m2 = (noise.height * self._size.height * np.minimum(up, 0)) ** 2

        at_border = (np.abs(boxes / np.tile(self._camera.size_px, 2) - [0, 0, 1, 1]) < AT_BORDER).T
        at_feet = up == up.max(axis=0)
        if_cut = np.where(at_border | at_feet, 1.0, SIDES * noise.narrowed * covered)
        hidden_m = noise.hidden * np.stack([at_border, if_cut])[:, None] * extent_m
        cut = self.habits.cut(boxes, covered)
        return Hypotheses(
            offsets_m=reach_m + up * self._camera.centre_m[2] - hidden_m * np.where(at_border, 1 / 2, 1.0),
            variances_m2=of_detector_m2 + of_outline_m2 + of_height_m2 + hidden_m**2,
            priors=np.stack([1 - cut, cut])[:, None] * self._shape_priors()[:, None],
        )

    def count(self, boxes: Array, covered: Array, posteriors: Array) -> None:
        """Teach the habits how likely each hypothesis turned out to be."""
        self.habits.count_cuts(boxes, covered, posteriors[CUT].sum(axis=0))
        if self._size.upright:
            self.habits.count_leans(*posteriors[:, [PLUMB, STANDING]].sum(axis=0))
