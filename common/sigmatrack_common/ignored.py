"""The parts of a camera's picture in which nothing is reported: its `ignore` polygons."""

from __future__ import annotations

import cv2
import numpy as np

from sigmatrack_common.errors import UserError
from sigmatrack_common.geometry import Camera
from sigmatrack_common.observations import Array
from sigmatrack_common.site import Site


class Ignored:
    def __init__(self, site: Site, name: str) -> None:
        config = site.camera(name)
        self._polygons_px = [np.array(polygon, np.float32) for polygon in config.ignore or ()]
        if self._polygons_px and not config.calibrated:
            raise UserError(
                f"camera {name!r}: `ignore` is in pixels, so it needs a calibration; run `sigmatrack calibrate`"
            )
        self._camera = Camera(site, name) if self._polygons_px else None
        self._heights_m = np.array([site.objects[kind].height for kind in site.kinds])

    def covers(self, pixels: Array) -> Array:
        """Whether each of the pixels (n, 2) lies in a polygon."""
        covered = np.zeros(len(pixels), bool)
        for polygon in self._polygons_px:
            near = np.flatnonzero(((pixels >= polygon.min(axis=0)) & (pixels <= polygon.max(axis=0))).all(axis=1))
            covered[[row for row in near if cv2.pointPolygonTest(polygon, pixels[row].tolist(), False) >= 0]] = True
        return covered

    def removed_from(self, objects: Array) -> Array:
        """The OBJECT rows but for those whose body's middle shows in a polygon."""
        if self._camera is None:
            return objects
        middles_m = np.column_stack([objects["x"], objects["y"], self._heights_m[objects["kind"]] / 2])
        return objects[~self.covers(self._camera.project(middles_m))]
