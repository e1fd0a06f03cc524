"""The cameras that a tracker knows, each under an id that never changes."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sigmatrack_common.geometry import Camera
from sigmatrack_common.ignored import Ignored
from sigmatrack_common.observations import Array
from sigmatrack_common.site import Site
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.error_map import ErrorMap, error_map


class Calibration(NamedTuple):
    geometry: Camera | None  # None for a camera without calibration, and for any other sensor
    ignored_px: Array  # (n, 2), spread over the parts of its picture in which it reports nothing
    error_map: ErrorMap | None  # of the error that is this camera's own
    shared_deviation_m: float  # of the error that it shares with the others, on each axis


def _ignored_px(site: Site, name: str) -> Array:
    config = site.camera(name)
    if not (config.ignore and config.calibrated and config.size):
        return np.zeros((0, 2))
    columns, rows = (np.linspace(0, side_px, 2 * limits.IGNORED_SIDE) for side_px in config.size)
    pixels = np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2)
    return np.concatenate([pixels[Ignored(site, name).covers(pixels)], *config.ignore])


def _calibration(site: Site, name: str) -> Calibration:
    config = site.camera(name)
    geometry = Camera(site, name) if config.calibrated else None
    return Calibration(geometry, _ignored_px(site, name), error_map(site, name), config.floor_deviation or 0.0)


class Cameras:
    """A site's cameras get their ids in the order of their names, and one that is added later gets the next.

    An engine and all its copies share one of these. Each takes a new camera in when it meets that camera's first frame,
    so the tracks don't depend on the moment at which it was added.
    """

    def __init__(self, site: Site) -> None:
        self.names: list[str] = []  # by id
        self.calibrations: list[Calibration] = []  # by id
        self.ids: dict[str, int] = {}  # by name
        for name in site.camera_names:
            self.add(site, name)

    def add(self, site: Site, name: str) -> int:
        """Take in one of the cameras of `site`, unless its name is known already. Returns its id."""
        if name not in self.ids:
            self.calibrations.append(_calibration(site, name))
            self.ids[name] = len(self.names)
            self.names.append(name)
        return self.ids[name]
