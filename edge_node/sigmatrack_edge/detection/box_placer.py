"""One camera's boxes as observations, wherever they come from, with a count of what became of them."""

from __future__ import annotations

from collections import Counter

import numpy as np

from sigmatrack_common.geometry import Camera
from sigmatrack_common.ignored import Ignored
from sigmatrack_common.observations import OBJECT, Array, pack_objects
from sigmatrack_common.site import Site
from sigmatrack_edge.detection.box_edges import BoxNoise
from sigmatrack_edge.detection.box_geometry import BoxGeometry

MISFIT = 0.1  # the plausibility below which a box is counted as fitting no body
BLOCK = 200  # boxes, after which what they taught is taken up; so many can be placed in one call


class BoxPlacer:
    """`counters` has the `boxes`, those `dropped` as nowhere on the floor, and those kept that are a `misfit`.

    A box whose middle lies in one of the camera's `ignore` polygons is left out, and not counted.
    """

    def __init__(self, site: Site, name: str, noise: BoxNoise = BoxNoise()) -> None:  # noqa: B008
        camera = Camera(site, name)
        self.geometries = [BoxGeometry(camera, site.objects[kind], noise) for kind in site.kinds]
        self.counters = Counter(boxes=0, dropped=0, misfit=0)
        self._ignored = Ignored(site, name)
        self._unlearned = 0  # boxes since the last block

    def place(self, corners_px: Array, scores: Array, kinds: Array, covered: Array) -> tuple[Array, Array]:
        """Which of the boxes (n, 4) are usable, and those ones' OBJECT rows. `covered` is from `covered_shares`."""
        usable, objects = np.zeros(len(kinds), bool), np.zeros(len(kinds), OBJECT)
        wanted = ~self._ignored.covers((corners_px[:, :2] + corners_px[:, 2:]) / 2)
        for kind in np.unique(kinds[wanted]).tolist():
            own = np.flatnonzero(wanted & (kinds == kind))
            found = self.geometries[kind].locate(corners_px[own], covered[own])
            own = own[found.usable]
            usable[own] = True
            objects[own] = pack_objects(found.means_m, found.covariances_m2, scores[own] * found.plausibility, kind)
            self.counters["misfit"] += int((found.plausibility < MISFIT).sum())
        self.counters.update(boxes=int(wanted.sum()), dropped=int((wanted & ~usable).sum()))
        self._learn(len(usable))
        return usable, objects[usable]

    def _learn(self, boxes: int) -> None:
        self._unlearned += boxes
        if self._unlearned >= BLOCK:
            self._unlearned = 0
            for geometry in self.geometries:
                geometry.habits.update()
